"""Hashes are of the text that Python's json module would write."""

import json
import math
import random
import struct

from support import BIN, Case

_CHARACTERS = '"\\/\b\f\n\r\t\0\x1f\x7f aZ9é\u2028\ud7ff\ue000\uffff\U0001f600\U0010ffff'


def text(rng):
    spelled = []
    for _ in range(rng.choice([0, 1, 2, 5, 20])):
        character = rng.choice(_CHARACTERS)
        lone = f"\\u{rng.randrange(0xD800, 0xE000):04{rng.choice('xX')}}"
        spelled.append(rng.choice([lone, *(json.dumps(character, ensure_ascii=a)[1:-1] for a in (0, 0, 1, 1))]))
    return '"' + "".join(spelled) + '"'


def number(rng):
    bits = struct.unpack("d", rng.randbytes(8))[0]
    whole = rng.choice(["", "-"]) + str(rng.getrandbits(rng.choice([1, 8, 53, 54, 64, 200])))
    fraction = f".{rng.randrange(10**6):0{rng.randrange(1, 25)}}"
    exponent = rng.choice(["e", "E", "e+", "e-"]) + str(rng.randrange(40))
    return rng.choice(
        [
            whole,
            whole + fraction,
            whole + exponent,
            whole + fraction + exponent,
            repr(bits) if math.isfinite(bits) else "-0.0",
        ]
    )


def value(rng, depth=0):
    kind, space = rng.randrange(7 if depth < 3 else 5), rng.choice(["", "", " ", "\t\r"])
    if kind < 5:
        return [text, text, number, number, lambda rng: rng.choice(["true", "false", "null"])][kind](rng)
    children = [space + value(rng, depth + 1) for _ in range(rng.randrange(5))]
    if kind == 5:
        return "[" + ",".join(children) + space + "]"
    return "{" + ",".join(f"{text(rng)}{space}:{child}" for child in children) + "}"


class CanonicalJson(Case):
    def written(self, lines):
        done = self.spawn(BIN.parent / "spec/unit/json_canonical_tool", stdin="\n".join(lines)).wait()
        output = done.stdout.split("\n")
        return list(zip(output[::2], output[1::2]))

    def test_it_equals_pythons_on_100_000_values(self):
        rng = random.Random(7)
        lines = [value(rng) for _ in range(100_000)]
        for line, got in zip(lines, self.written(lines), strict=True):
            forms = (
                json.dumps(json.loads(line), sort_keys=True, separators=(",", ":"), ensure_ascii=a)
                for a in (False, True)
            )
            self.assertEqual(got, tuple(form.encode(errors="backslashreplace").decode() for form in forms), line)

    def test_what_is_not_json_is_refused(self):
        lines = ["[1,]", "{'a':1}", "01", "1.", '"\\x"', '"\t"', "[1] 2", '{"a"}', "tru", "[" * 300 + "]" * 300]
        self.assertEqual(self.written(lines), [("!", "!")] * len(lines))

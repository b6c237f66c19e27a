"""Large answers, clients that read nothing, few descriptors and a clock that jumps."""

import collections
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import Case, Reply, Stream, call_head, connect, has_stalled, missing, read_response, sse, wait_until

MB = 1 << 20


class Memory(Case):
    """The caps allow for the sanitizer, which copies a buffer to grow it."""

    def setUp(self):
        super().setUp()
        self.server = self.serve_to_measure()
        self.grant = self.server.grant()
        self.grant.ask().expect(200)
        self.before = self.server.process.memory("VmHWM")

    def assertGrewLessThan(self, cap):
        self.assertLess(self.server.process.memory("VmHWM") - self.before, cap)

    def finish(self):
        return self.server.api("POST", f"/api/runs/{self.grant.run}/finish").expect(200).json

    def test_a_long_array_of_numbers(self):
        numbers = b"[" + b"1,2,3,4,5," * (MB // 4) + b"6]"
        self.provider.answer = Reply(b'{"data":' + numbers + b"}")
        self.grant.call(b'{"messages":[' + numbers + b"]}").expect(200)
        self.assertEqual(self.finish()["entries"], 2)
        self.assertGrewLessThan(2 * 16 * len(numbers))
        self.assertEqual((self.data / f"tapes/{self.grant.run}/tape/00002.json").read_bytes().count(numbers), 2)

    def test_an_answer_past_the_limit_is_forwarded_whole_and_is_a_gap_that_is_charged(self):
        self.grant = self.server.grant(budget={"tokens": 16 * MB})
        self.provider.answer = Reply(b'{"text": "' + b"word. " * (70 * MB // 6) + b'"}')
        self.assertTrue(self.grant.ask().expect(200).body == self.provider.answer.body)
        self.grant.ask().expect(402)
        index = self.finish()
        self.assertEqual((index["entries"], len(index["gaps"])), (0, 1))
        self.assertIn("limit of 64 MiB", index["gaps"][0]["reason"])
        self.assertGrewLessThan(128 * MB)

    def test_a_large_answer(self):
        self.provider.answer = Reply(b'{"text": "' + b"word. " * (15 * MB // 6) + b'"}')
        self.grant.ask().expect(200)
        self.assertEqual(self.finish()["entries"], 2)
        self.assertGrewLessThan(5 * 15 * MB)

    def test_clients_that_read_nothing(self):
        sent, event = [0], sse({"text": "word " * 200}) * 64

        def flood():
            while True:
                yield event
                sent[0] += 1

        self.provider.answer = lambda _: Stream(flood())
        for _ in range(10):
            self.enterContext(connect(self.server.url)).sendall(
                call_head(self.grant.token, "content-length: 2") + b"{}"
            )
        wait_until(
            lambda: len(self.provider.requests) == 11 and has_stalled(lambda: sent[0]), "the provider to be held back"
        )
        self.assertGrewLessThan(10 * 3 * MB)


class Descriptors(Case):
    def test_two_hundred_clients_and_256_open_files_make_no_gap(self):
        server = self.serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
        grants = [server.grant() for _ in range(20)]
        self.provider.answer = lambda _: time.sleep(0.2) or Reply({})
        with ThreadPoolExecutor(200) as pool:
            answers = list(pool.map(lambda number: grants[number % 20].ask(), range(400)))
        statuses = collections.Counter(answer.status for answer in answers)
        self.assertLessEqual(set(statuses), {200, 429, 503})
        for answer in answers:
            self.assertTrue(answer.status == 200 or "limits." in answer.text, answer.text)
        indexes = [server.api("POST", f"/api/runs/{grant.run}/finish").expect(200).json for grant in grants]
        self.assertEqual([index["gaps"] for index in indexes], [[]] * 20)
        self.assertEqual([sum(index["entries"] for index in indexes), len(self.provider.requests)], [statuses[200]] * 2)
        self.assertGreater(statuses[200], 20)
        self.assertIn("lowered to fit the limit on open files", server.log)
        self.assertNotIn("Too many open files", server.log)


class Clock(Case):
    """Only the time of day moves, as when it is corrected."""

    def start(self, *flags):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None) or missing("libfaketime")
        self.move("+0")
        env = {"FAKETIME_TIMESTAMP_FILE": self.dir / "clock", "FAKETIME_NO_CACHE": 1, "DONT_FAKE_MONOTONIC": 1}
        return self.serve(*flags, env=env | {"LD_PRELOAD": library})

    def move(self, offset):
        self.write("clock.new", offset).rename(self.dir / "clock")

    def test_a_rate_goes_on_when_the_clock_steps_back_an_hour(self):
        grant = self.start().grant(calls_per_minute=2)
        self.assertEqual([grant.ask().status for _ in range(3)], [200, 200, 429])
        self.move("-1h")
        grant.ask().expect(200)
        self.assertLessEqual(int(grant.ask().expect(429).headers["retry-after"]), 31)
        tape = grant.finish()
        self.assertLess(tape.entries[2]["at"], tape.entries[1]["at"] - 3000)
        self.assertVerifies(tape)

    def test_timeouts_are_not_moved_with_the_clock(self):
        server = self.start("--head-timeout", "2s")
        grant = server.grant(ttl_seconds=4 * 3600)
        with connect(server.url) as slow, connect(server.url) as upload:
            slow.sendall(b"POST /model")
            upload.sendall(call_head(grant.token, "content-length: 2") + b"{")
            grant.ask().expect(200)
            self.move("-1h")
            read_response(slow).expect(408)
            self.move("+1h")
            grant.ask().expect(200)
            upload.sendall(b"}")
            read_response(upload).expect(200)

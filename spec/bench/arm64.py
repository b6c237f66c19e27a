"""The arm64 program under qemu and this machine's program agree on every tape. scripts/check-arm64 runs this."""

import os
import ssl
import unittest
from pathlib import Path

from support import BIN, KEYS, REMOVED, Model, Say, Shell
from test_installed import AGENT, Installed

DEBIAN = Path(os.environ["TAPEGATE_ARM64_ROOT"]).resolve()
PROGRAM = DEBIAN / "home/user/installed/bin/tapegate"
# Bytes from 128 up are negative in a `char` of x86-64 and positive in one of arm64.
TEXT, TOKEN = "café ☕ \U0001f600", "ghp_" + "A7mQ2xVd9LkP4tZr8NcWO3hY6bJs1FgE5uXn"


class Arm64(Installed):
    def setUp(self):
        super().setUp()
        # qemu looks for every path in this folder first, so the folder holds only the libraries.
        libraries = self.folder("arm64/lib")
        (libraries / "aarch64-linux-gnu").symlink_to(DEBIAN / "usr/lib/aarch64-linux-gnu")
        (libraries / "ld-linux-aarch64.so.1").symlink_to("aarch64-linux-gnu/ld-linux-aarch64.so.1")
        self.arm64, self.native = [DEBIAN / "usr/bin/qemu-aarch64", "-L", libraries.parent, PROGRAM], [BIN]

        pem, key = self.certificate("provider")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem, key)
        self.upstream = self.listen(Model([Shell("cat notes"), Say(f"Done: {TEXT}")]), tls=context)
        self.assertRegex(self.upstream.url, "^https:")
        upstreams = self.env["HANGAR_MODEL_GATEWAY_UPSTREAMS"].replace(self.provider.url, self.upstream.url)
        self.env |= {"HANGAR_MODEL_GATEWAY_UPSTREAMS": upstreams, "TAPEGATE_CA_FILE": pem}
        self.write("work/notes", f"{TEXT} {TOKEN} {TEXT} {KEYS['openai']}\n")

    def use(self, program, *args, status=0):
        return self.spawn(*program, *args).wait(status)

    def assertBothRead(self, recorder):
        self.assertIn(f"Done: {TEXT}", self.use(recorder, "record", "--provider", "anthropic", "--", *AGENT).stdout)
        self.assertEqual([request.headers["x-api-key"] for request in self.upstream.requests], [KEYS["anthropic"]] * 2)
        tape = self.tape()
        (result,) = tape.requests[1]["body"]["messages"][-1]["content"]
        self.assertEqual(result["content"], f"{TEXT} {REMOVED} {TEXT} {REMOVED}\n")
        self.assertNotStored(TOKEN, *KEYS.values())

        shown = [self.use(program, "show", tape.run).stdout for program in (self.arm64, self.native)]
        self.assertEqual(*shown)
        self.assertIn(TEXT, shown[0])
        for program in self.arm64, self.native:
            self.assertIn("whole, 2 steps", self.use(program, "verify", "--require-seal", tape.folder).stdout)
            plan = self.use(program, "replay", tape.run, "--no-isolation", "--json").json
            self.assertEqual((plan["status"], len(plan["served"]), len(self.upstream.requests)), ("complete", 2, 2))

        step = tape.folder / "00002.json"
        step.write_text(step.read_text().replace("Done: ", "Gone: "))
        for program in self.arm64, self.native:
            self.use(program, "verify", tape.folder, status=1)

    def test_a_run_that_arm64_recorded(self):
        self.assertBothRead(self.arm64)

    def test_a_run_that_this_machine_recorded(self):
        self.assertBothRead(self.native)

    def test_the_installation_holds_what_the_program_says_of_itself(self):
        manual = PROGRAM.parents[1] / "share/man/man1/tapegate.1"
        self.assertEqual(manual.read_text(), self.use(self.arm64, "man").stdout)


if __name__ == "__main__":
    unittest.main()

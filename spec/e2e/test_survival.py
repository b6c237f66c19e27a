"""Kills, faults and disks that fail."""

import ctypes
import errno
import os
import re

from support import Model, Say, missing, question, wait_until
from support.governed import APPROVE, Governed
from support.load import Loaded

NEW_MOUNTS, PRIVATE_TREE, BIND, REMOUNT, READ_ONLY, DETACH = 0x20000, 0x44000, 0x1000, 0x20, 0x1, 0x2
libc = ctypes.CDLL(None)


class IllTreatment(Loaded):
    def test_random_kills_leave_no_broken_tape_and_no_uncounted_call(self):
        self.assertGreater(self.kill_at_random(15)[0], 0)

    def test_with_hang_ups_faults_and_reloads_each_answer_is_a_step_or_a_gap(self):
        self.assertGreater(self.soak(3)[0], 0)


class FailingDisk(Governed):
    """The data folder is a small disk of its own, which only this process and its children see."""

    def setUp(self):
        super().setUp()
        if libc.unshare(NEW_MOUNTS) or libc.mount(None, b"/", None, PRIVATE_TREE, None):
            missing("a mount namespace")
        self.mount(b"tmpfs", self.folder("data"), b"tmpfs", 0, b"size=16m")
        self.addCleanup(libc.umount2, bytes(self.data), DETACH)
        self.provider.answer = Model([Say("Still here. " * 1000)])
        self.grant = self.start("off").grant()
        self.grant.ask().expect(200)
        self.server.api("GET", f"/api/runs/{self.grant.run}").expect(200)

    def mount(self, source, target, kind, flags, options=None):
        self.assertEqual(libc.mount(source, bytes(target), kind, flags, options), 0)

    def recording_error(self):
        return self.server.api("GET", "/api/status").expect(200).json["recording"].get("error")

    def assertCallsGoOn(self, cause):
        for _ in range(3):
            self.grant.ask().expect(200)
        self.assertIn(cause, wait_until(self.recording_error, "the status to tell"))
        metrics = self.server.api("GET", "/metrics").expect(200).text
        self.assertGreater(int(re.search(r"\ntapegate_recording_failures_total (\d+)", metrics)[1]), 0)

    def assertResumes(self):
        self.grant.ask("Afterwards").expect(200)
        wait_until(lambda: not self.recording_error(), "recording to resume")
        tape = self.grant.finish()
        self.assertEqual(len(tape) + len(tape.gaps), 5)
        self.assertIn(b"Afterwards", tape.raw)
        self.assertVerifies(tape)

    def test_a_full_disk(self):
        with (self.data / "filler").open("wb", buffering=0) as filler, self.assertRaises(OSError) as full:
            while True:
                filler.write(bytes(1 << 20))
        self.assertEqual(full.exception.errno, errno.ENOSPC)
        self.assertCallsGoOn(os.strerror(errno.ENOSPC))
        self.assertEqual(self.decide(question("tool.call", signer=APPROVE))["outcome"], "deny")
        (self.data / "filler").unlink()
        self.assertResumes()
        self.assertEqual(self.decide(question("tool.call", signer=APPROVE))["outcome"], "allow")

    def test_tapes_that_became_read_only(self):
        tapes = self.data / "tapes"
        self.mount(bytes(tapes), tapes, None, BIND)
        self.mount(None, tapes, None, REMOUNT | BIND | READ_ONLY)
        self.assertCallsGoOn(os.strerror(errno.EROFS))
        self.mount(None, tapes, None, REMOUNT | BIND)
        self.assertResumes()

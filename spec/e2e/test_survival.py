"""Kills, faults and disks that fail."""

import ctypes
import errno
import os
import re
import sys

from support import (
    BIN,
    ROOT,
    Case,
    Model,
    Say,
    Shell,
    endless,
    fetch,
    missing,
    question,
    wait_until,
)
from support.governed import APPROVE, Governed
from support.load import Loaded

NEW_MOUNTS, PRIVATE_TREE, BIND, REMOUNT, READ_ONLY, DETACH = 0x20000, 0x44000, 0x1000, 0x20, 0x1, 0x2
libc = ctypes.CDLL(None)


class IllTreatment(Loaded):
    def test_random_kills_leave_no_broken_tape_and_no_uncounted_call(self):
        self.assertGreater(self.kill_at_random(15)[0], 0)

    def test_with_hang_ups_faults_and_reloads_each_answer_is_a_step_or_a_gap(self):
        self.assertGreater(self.soak(3)[0], 0)


class Processes(Case):
    def test_a_stream_that_outlasts_the_drain_is_cut_and_recorded(self):
        self.provider.answer = endless
        grant = self.serve("--drain-timeout", "100ms").grant()
        with grant.begin({}) as answer:
            answer.readline()
            grant.server.restart()
        tape = grant.finish()
        self.assertEqual(([answer["truncated"] for answer in tape.answers], tape.gaps), ([True], []))

    def test_a_server_that_is_killed_and_several_records_share_a_data_folder(self):
        self.provider.answer = Model([*[Shell("sleep 0.1")] * 9, Say("Done.")])
        grant = self.serve().grant()
        agent = (sys.executable, ROOT / "spec/e2e/programs/small_agent.py", "Go")
        ids = ("--provider", "anthropic", "--run-id", "1", "--session-id")
        records = [self.spawn(BIN, "record", *ids, f"r{n}", "--", *agent) for n in range(4)]
        for _ in range(4):
            grant.ask().expect(200)
            grant.server.restart(kill=True)
        for record in records:
            record.wait()
        served, tapes = grant.finish(), [self.tape(f"r{n}.1") for n in range(4)]
        self.assertEqual([(len(tape), tape.gaps) for tape in tapes], [(10, [])] * 4)
        self.assertEqual(len(served) + len(served.gaps), 4)
        self.assertVerifies(served, *tapes)

    def test_retention_spares_a_tape_until_the_outbox_has_it(self):
        server = self.serve()
        unowed = server.grant()
        unowed.ask().expect(200)
        unowed.finish()
        obstacle = self.write("outbox/v1", "a file where a folder must go")
        server.args += ["--outbox", self.dir / "outbox"]
        owed = server.restart().grant()
        owed.ask().expect(200)
        tape = owed.finish()
        server.env["HANGAR_MODEL_TAPE_DAYS"] = "0.0000001"
        server.restart()
        server.wait_until_removed(unowed.run)
        self.assertTrue(tape.folder.exists())
        obstacle.unlink()
        wait_until(lambda: list(self.dir.glob(f"outbox/v1/tapes/*/{owed.run}/tape/index.json")), "another try")


class SmallDisk(Case):
    """The data folder is a small disk of its own, which only this process and its children see."""

    SIZE = b"16m"

    def setUp(self):
        super().setUp()
        if libc.unshare(NEW_MOUNTS) or libc.mount(None, b"/", None, PRIVATE_TREE, None):
            missing("a mount namespace")
        self.mount(b"tmpfs", self.folder("data"), b"tmpfs", 0, b"size=" + self.SIZE)
        self.addCleanup(libc.umount2, bytes(self.data), DETACH)

    def mount(self, source, target, kind, flags, options=None):
        self.assertEqual(libc.mount(source, bytes(target), kind, flags, options), 0)

    def fill(self, but=0):
        with (self.data / "filler").open("ab", buffering=0) as filler:
            with self.assertRaises(OSError) as full:
                while True:
                    filler.write(bytes(1 << 20))
            filler.truncate(filler.tell() - but)
        self.assertEqual(full.exception.errno, errno.ENOSPC)

    def free(self):
        (self.data / "filler").unlink()


class NoJournal(SmallDisk):
    SIZE = b"32m"

    def wait_until_ready(self, server):
        wait_until(lambda: fetch("GET", server.url + "/readyz").status == 200, "the journal")

    def test_without_a_journal_the_server_is_not_ready_until_it_has_made_one(self):
        self.fill(but=3 << 20)
        server = self.serve()
        grant = server.grant()
        self.assertIn("journal", fetch("GET", server.url + "/readyz").expect(503).text)
        fetch("GET", server.url + "/healthz").expect(200)
        self.assertIn("journal", self.assertProviderError(grant.ask(), 503, "anthropic"))
        self.assertIn(os.strerror(errno.ENOSPC), server.api("GET", "/api/status").json["recording"]["error"])
        self.assertEqual(self.provider.requests, [])

        self.free()
        self.wait_until_ready(server)
        self.fill()
        for _ in range(20):
            grant.ask().expect(200)
        server.stop()

        # There is room to seal the tape, and none for the journal that would take over its gaps.
        os.truncate(self.data / "filler", (self.data / "filler").stat().st_size - (3 << 20))
        server.start()
        self.assertIn("journal", server.api("POST", f"/api/runs/{grant.run}/finish", {}).expect(503).text)
        self.free()
        self.wait_until_ready(server)
        tape = grant.finish()
        self.assertEqual((len(self.provider.requests), len(tape), len(tape.gaps)), (20, 0, 20))
        self.assertVerifies(tape)


class FailingDisk(SmallDisk, Governed):
    def setUp(self):
        super().setUp()
        self.provider.answer = Model([Say("Still here. " * 1000)])
        self.grant = self.start("off").grant()
        self.grant.ask().expect(200)
        self.server.api("GET", f"/api/runs/{self.grant.run}").expect(200)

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
        self.fill()
        self.assertCallsGoOn(os.strerror(errno.ENOSPC))
        self.assertEqual(self.decide(question("tool.call", signer=APPROVE))["outcome"], "deny")
        self.free()
        self.assertResumes()
        self.assertEqual(self.decide(question("tool.call", signer=APPROVE))["outcome"], "allow")

    def test_tapes_that_became_read_only(self):
        tapes = self.data / "tapes"
        self.mount(bytes(tapes), tapes, None, BIND)
        self.mount(None, tapes, None, REMOUNT | BIND | READ_ONLY)
        self.assertCallsGoOn(os.strerror(errno.EROFS))
        self.mount(None, tapes, None, REMOUNT | BIND)
        self.assertResumes()

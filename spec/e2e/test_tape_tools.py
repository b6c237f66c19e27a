"""`diff`, `grep`, `rm` and `seal-key`."""

import base64
import fcntl
import json
import os

from support import BIN, DIALECTS, Case, Say, Tool, wait_until


class TapeTools(Case):
    def setUp(self):
        super().setUp()
        self.server = self.serve()

    def run_of(self, name, *turns, dialect=DIALECTS["messages"], finish=True):
        """Each turn is a prompt and the parts of its answer."""
        grant = self.server.grant(dialect.provider, session_id=name, run_id="1")
        for prompt, *parts in turns:
            self.provider.answer = dialect.reply(parts, "m", True)
            grant.ask(prompt, True, dialect).expect(200)
        return grant.finish() if finish else grant

    def test_diff_names_the_first_step_that_differs(self):
        first, second = ("Look", Tool("Read", {"file_path": "a.c"})), ("one\ntwo", Say("Fine."))
        self.run_of("a", first, second)
        for name, turns, status, told in (
            ("same", [first, second], 0, "The same, in 2 steps."),
            ("short", [first], 3, "The same for 1 step; then only a goes on."),
            ("request", [first, ("one\n2\x1b[2J", Say("Other."))], 3, "Step 2 is the first to differ, in its request"),
            ("other", [first, ("one\ntwo", Say("Other."))], 3, "/parts/0/text\n  - Fine.\n  + Other.\n"),
        ):
            self.run_of(name, *turns)
            printed = self.tapegate("diff", "a", name, status=status).stdout
            self.assertIn(told, printed)
            self.assertNotIn("\x1b", printed)
        report = self.tapegate("diff", "a", "other", "--json", status=3).json
        self.assertEqual((report["same_steps"], report["difference"]["in"]), (1, "answer"))

    def test_grep_reads_every_providers_conversations(self):
        for name, dialect in DIALECTS.items():
            turns = [("Hello", Say("Hi")), ("a\nthe Needle\x1b[2J", Tool("sh", {"command": "cat needle.txt"}))]
            run = self.run_of(name, *turns, dialect=dialect).run
            self.assertEqual(self.tapegate("grep", r"needle\.", run).stdout, f"{run}:2: tool_call: cat needle.txt\n")
        self.run_of("silent", finish=False)
        matches = map(json.loads, self.tapegate("grep", "-i", "needle", "--json").stdout.splitlines())
        self.assertEqual([match["in"] for match in matches], ["user", "tool_call"] * len(DIALECTS))
        self.assertNotIn("\x1b", self.tapegate("grep", "Needle").stdout)
        self.tapegate("grep", "absent", status=1)
        self.tapegate("grep", "(", status=2)

    def test_a_broken_tape_is_told(self):
        self.run_of("whole", ("needle", Say("Hi")))
        (self.run_of("broken", ("needle", Say("Hi"))).folder / "00001.json").write_text("{")
        searched = self.tapegate("grep", "needle", status=1)
        self.assertEqual(searched.stdout, "whole.1:1: user: needle\n")
        self.assertIn("broken.1", searched.stderr)
        self.assertIn("broken is broken", self.tapegate("diff", "whole", "broken", status=1).stderr)

    def test_rm_takes_only_finished_runs_and_is_audited(self):
        kept, gone = (self.run_of(name, ("Hello", Say("Hi"))) for name in ("kept", "gone"))
        self.run_of("open", ("Hello", Say("Hi")), finish=False)
        for other in ("open.1", "mistyped", "gone"):
            self.assertIn(other, self.tapegate("rm", "kept.1", other, status=None).stderr)
        self.assertEqual(self.tapegate("rm", "gone.1", "gone.1").stdout, "Removed gone.1\n")
        self.assertEqual((kept.folder.exists(), gone.folder.parent.exists()), (True, False))
        self.assertNotIn("gone.1", self.tapegate("ls").stdout)
        self.assertRegex(self.tapegate("audit", "ls").stdout, r"run\.remove.*gone\.1")

    def test_a_killed_rm_leaves_no_part_of_a_tape_to_read_and_the_next_one_ends_its_work(self):
        kept, gone = (self.run_of(name, ("Hello", Say("Hi"))) for name in ("kept", "gone"))
        for number in range(5000):  # so that the kill comes before the end
            os.link(gone.folder / "00001.json", gone.folder / f"padding{number}")
        folder = os.open(gone.folder, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        whole = len(os.listdir(folder))
        removing = self.spawn(BIN, "rm", gone.run)
        wait_until(lambda: len(os.listdir(folder)) < whole, "the first file to go", pause=0.001)
        removing.kill()

        self.assertFalse(gone.folder.parent.exists())
        self.assertIn("1 run", self.tapegate("backup", self.dir / "copy").stderr)
        self.assertEqual(os.listdir(self.dir / "copy/tapes"), [kept.run])
        if gone.run in self.tapegate("ls").stdout:
            self.tapegate("rm", gone.run)
        self.assertEqual(os.listdir(self.data / "tapes"), [kept.run])

    def test_a_backup_leaves_out_a_run_that_is_removed_while_it_is_copied(self):
        kept, gone = (self.run_of(name, ("Hello", Say("Hi"))) for name in ("first", "second"))
        folder = os.open(gone.folder, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)  # as a recorder does, so that the backup waits at this tape
        copying = self.spawn(BIN, "backup", self.dir / "copy")
        wait_until(lambda: list(self.dir.glob(f".draft*/tapes/{kept.run}")), "the backup to have listed both")
        self.tapegate("rm", gone.run)
        fcntl.flock(folder, fcntl.LOCK_UN)
        self.assertIn("1 run", copying.wait().stderr)
        self.assertEqual(os.listdir(self.dir / "copy/tapes"), [kept.run])


class SealKey(Case):
    def public_key(self):
        """As OpenSSL reads it from the private key's file."""
        self.spawn("openssl", "pkey", "-in", self.data / "seal.key", "-pubout", "-outform", "DER", "-out", "k").wait()
        return f"ed25519:{(self.work / 'k').read_bytes()[-32:].hex()}\n"

    def test_it_says_when_the_key_is_new(self):
        first, second = self.tapegate("seal-key"), self.tapegate("seal-key")
        self.assertIn(f"{self.data} had no key, so this one is new", first.stderr)
        self.assertEqual((second.stdout, second.stderr), (first.stdout, ""))

    def test_its_file_is_openssls_in_both_directions(self):
        self.assertEqual(self.tapegate("seal-key").stdout, self.public_key())
        theirs = self.spawn("openssl", "genpkey", "-algorithm", "ED25519").wait().stdout
        # The same key with an empty set of attributes, which is not the usual 48 bytes.
        longer = base64.b64encode(b"\x30\x30" + base64.b64decode(theirs.splitlines()[1])[2:] + b"\xa0\x00").decode()
        self.write("data/seal.key", theirs)
        wanted = self.public_key()
        for text in (theirs, "\ufeff" + theirs.replace("\n", "\r\n"), theirs.replace(theirs.splitlines()[1], longer)):
            self.write("data/seal.key", text)
            self.assertEqual(self.tapegate("seal-key").stdout, wanted)
        self.write("data/seal.key", self.spawn("openssl", "genpkey", "-algorithm", "X25519").wait().stdout)
        self.assertIn("is not an Ed25519 private key", self.tapegate("seal-key", status=2).stderr)

"""The base of every end-to-end test."""

import json
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from .dialects import Say
from .machine import BIN, KEY_VARIABLES, KEYS, PATH, SHARED
from .model import Model
from .process import Process, sanitizer_variables
from .provider import Provider
from .server import Server
from .tape import Tape
from .web import as_bytes

_ERROR_FIELDS = {
    "anthropic": {"type", "message"},
    "openai": {"message", "type", "param", "code"},
    "gemini": {"code", "message", "status"},
}


class Case(unittest.TestCase):
    """Each test has a folder `dir` that holds `home`, `work` and `data`, and a scripted `provider`.

    Every program starts in `work` with nothing but `env`: made-up keys, and `provider` as each upstream.
    """

    maxDiff = 4000
    unused_token = None  # an admin's that is in the store already, for the first server

    def setUp(self):
        # Not under /tmp, whose paths a tape replaces and a replay hides.
        self.dir = Path(tempfile.mkdtemp(prefix="tapegate-test-", dir="/var/tmp"))
        self.addCleanup(shutil.rmtree, self.dir, ignore_errors=True)
        self.home, self.work, self._logs, self._reports = map(self.folder, ("home", "work", "logs", "reports"))
        self.data = self.dir / "data"
        self.addCleanup(self._assert_no_reports)
        self.provider = self.listen(Model([Say("Hello there.")]))
        self.env = {
            "PATH": PATH,
            "LANG": "C.UTF-8",
            "HOME": self.home,
            "TAPEGATE_DATA": self.data,
            "HANGAR_MODEL_GATEWAY_UPSTREAMS": json.dumps(dict.fromkeys(KEYS, self.provider.url)),
            **KEY_VARIABLES,
            **sanitizer_variables(self._reports),
        }

    def folder(self, name):
        (self.dir / name).mkdir(parents=True, exist_ok=True)
        return self.dir / name

    def write(self, name, content):
        """Writes bytes, text or JSON to a path in `dir`, and returns it."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))
        return path

    def listen(self, answer, **options):
        """Another scripted server."""
        provider = Provider(answer, **options)
        self.addCleanup(provider.close)
        return provider

    def environment(self, changes=None):
        """`env` with `changes`, in which None removes a variable."""
        return {name: str(value) for name, value in (self.env | (changes or {})).items() if value is not None}

    def spawn(self, *command, env=None, cwd=None, **options):
        """Starts any program. It is killed, if need be, when the test ends."""
        process = Process(command, self.environment(env), cwd or self.work, self._logs, **options)
        self.addCleanup(process.kill)
        return process

    def tapegate(self, *args, status=0, **options):
        """Runs a command to its end, which must be with `status` unless that is None."""
        return self.spawn(BIN, *args, **options).wait(status)

    def serve(self, *args, env=None, data=None, **popen):
        """A running Server. It must stop cleanly when the test ends."""
        server = Server(self, args, env or {}, data or self.data, **popen).start()
        self.addCleanup(server.close)
        return server

    def serve_to_measure(self, *args, quarantine_mb=1):
        """A Server whose memory is mostly its own. ASan keeps freed blocks aside, and stacks of where each was made.
        From gcc 13 it also gives each thread megabytes for its frames, whenever that thread first has work."""
        options = f"quarantine_size_mb={quarantine_mb}:malloc_context_size=0:detect_stack_use_after_return=0"
        if not quarantine_mb:
            options += ":thread_local_quarantine_size_kb=0"
        return self.serve(*args, env={"ASAN_OPTIONS": f"{self.env['ASAN_OPTIONS']}:{options}"})

    def record(self, agent, prompt, *flags, env=None, **options):
        """Runs a real agent under `tapegate record`."""
        return self.tapegate("record", *flags, "--", *agent.command(prompt), env=agent.env() | (env or {}), **options)

    def git(self, *args, cwd=None):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return self.spawn("git", *who, *args, cwd=cwd).wait().stdout

    def tape(self, run=None, data=None):
        """The tape of `run`, or the only one."""
        folders = list((data or self.data).glob(f"tapes/{run or '*'}/tape"))
        self.assertEqual(len(folders), 1, f"wanted one tape for {run or 'this test'}: {folders}")
        return Tape(folders[0])

    def assertVerifies(self, *tapes, plain=False):
        """`verify` accepts them with their seals, and so does the reference verifier where there is one.

        test_vectors.py says when there is none. With `plain`, a reader of the base format must be able to follow them.
        """
        if plain:
            self.assertEqual([entry for tape in tapes for entry in tape.entries if "field" in entry["req_delta"]], [])
        folders = [tape.folder for tape in tapes]
        self.tapegate("verify", "--require-seal", *folders)
        if (reference := SHARED / "tools/verify_tape.py").exists():
            self.spawn(sys.executable, reference, *(["--plain"] if plain else []), *folders).wait()

    def assertNotStored(self, *secrets, agents_print=False):
        """No file of the data folder holds any of them, nor does the stderr of any program that the test ran.

        With `agents_print`, an agent shows its tools' output there, and only our own lines count.
        """
        for file in [*self.data.rglob("*"), *self._logs.glob("*/stderr")]:
            content = file.read_bytes() if file.is_file() else b""
            if agents_print and file.name == "stderr":
                content = b"".join(line for line in content.splitlines() if line.startswith(b"tapegate:"))
            for secret in secrets:
                self.assertFalse(as_bytes(secret) in content, f"{file} holds {secret}")

    def assertProviderError(self, answer, status, provider):
        """Returns the error's message."""
        body = answer.expect(status).json
        self.assertEqual(set(body), {"type", "error"} if provider == "anthropic" else {"error"})
        self.assertLessEqual(_ERROR_FIELDS[provider], set(body["error"]))
        return body["error"]["message"]

    def _assert_no_reports(self):
        reports = [file.read_text(errors="replace") for file in self._reports.iterdir()]
        self.assertFalse(reports, "sanitizer report:\n" + "".join(reports)[:8000])

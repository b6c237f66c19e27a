"""Programs that a test starts, and what the sanitizers say about them."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import tempfile
from pathlib import Path

from .web import PATIENCE, as_bytes

_SANITIZER_STATUS = 97
_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|Sanitizer has encountered|\.[ch]:\d+:\d+: runtime error: ")


def sanitizer_variables(folder):
    """Reports go to files in `folder`, so that those of a process whose output nobody reads are found too."""
    options = f"exitcode={_SANITIZER_STATUS}:log_path={folder}/report"
    return {
        # An allocator that gives memory back reads the clock under its lock, where libfaketime would call it again.
        "ASAN_OPTIONS": options + ":verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1",
        "UBSAN_OPTIONS": options + ":print_stacktrace=1",
        "TSAN_OPTIONS": options + ":halt_on_error=1",
    }


class Process:
    """A program in a session of its own, whose output can be read while it runs and after."""

    def __init__(self, command, env, cwd, logs, stdin=None, **popen):
        self.command = [str(word) for word in command]
        folder = Path(tempfile.mkdtemp(dir=logs))
        self._out, self._err, source = folder / "stdout", folder / "stderr", Path(os.devnull)
        if stdin is not None:
            source = folder / "stdin"
            source.write_bytes(as_bytes(stdin))
        with source.open("rb") as given, self._out.open("wb") as out, self._err.open("wb") as err:
            self._child = subprocess.Popen(
                self.command, env=env, cwd=cwd, stdin=given, stdout=out, stderr=err, start_new_session=True, **popen
            )
        self.pid = self._child.pid

    @property
    def stdout(self):
        return self._out.read_bytes().decode(errors="replace")

    @property
    def stderr(self):
        return self._err.read_bytes().decode(errors="replace")

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def status(self):
        """None while it runs; minus the signal's number if one ended it."""
        return self._child.poll()

    def __str__(self):
        return f"{self.command}: status {self.status}\nstdout: {self.stdout[-3000:]}\nstderr: {self.stderr[-6000:]}"

    def signal(self, number):
        self._child.send_signal(number)

    def wait(self, status=0, timeout=2 * PATIENCE):
        """Waits for its end, which must be with `status` unless that is None."""
        if self.status is None:
            # With a timeout, Popen.wait polls, and hears of the end up to 50 ms late.
            with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(self.pid), "rb", buffering=0) as end:
                watch = select.poll()
                watch.register(end, select.POLLIN)
                assert watch.poll(1000 * timeout), f"still running after {timeout} s: {self}"
            self._child.wait()
        assert self.status != _SANITIZER_STATUS and not _REPORT.search(self.stderr), f"sanitizer report: {self}"
        assert status in (None, self.status), f"wanted status {status}: {self}"
        return self

    def kill(self):
        """Ends it and its process group at once."""
        if self.status is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        return self.wait(None)

    def memory(self, field="VmRSS"):
        """Bytes, from a line of /proc/PID/status."""
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1])

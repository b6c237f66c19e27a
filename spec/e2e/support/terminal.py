"""A program on a real terminal, with a test at the keyboard."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time

from .web import PATIENCE

_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_].*?(?:\x07|\x1b\\)|.)", re.DOTALL)


class Terminal:
    def __init__(self, case, *command, env=None):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        self._child = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            env=case.environment({"TERM": "xterm-256color"} | (env or {})),
            cwd=case.work,
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        case.addCleanup(self._close)
        self.raw = b""

    @property
    def text(self):
        return _ESCAPES.sub(b"", self.raw).decode(errors="replace")

    def expect(self, text):
        """Waits until it has printed `text`, however it spaces the words."""
        deadline = time.monotonic() + PATIENCE
        while "".join(text.split()) not in "".join(self.text.split()):
            assert time.monotonic() < deadline, f"never printed {text!r}: {self.text[-3000:]}"
            self._read(0.05)

    def settle(self, seconds=0.5):
        while self._read(seconds):
            pass

    def press(self, keys):
        os.write(self._master, keys.encode())

    def enter(self, line):
        self.settle()
        self.press(line)
        self.settle(0.3)
        self.press("\r")

    def wait(self):
        """Its exit status."""
        deadline = time.monotonic() + PATIENCE
        while self._child.poll() is None:
            assert time.monotonic() < deadline, f"still running: {self.text[-3000:]}"
            self._read(0.05)
        self.settle(0)
        return self._child.returncode

    def _read(self, seconds):
        if not select.select([self._master], [], [], seconds)[0]:
            return False
        with contextlib.suppress(OSError):
            self.raw += os.read(self._master, 65536)
            return True
        time.sleep(seconds)
        return False

    def _close(self):
        if self._child.poll() is None:
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        os.close(self._master)


# A shell's background job ignores SIGINT, and would pass that on to the programs that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

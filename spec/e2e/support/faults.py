"""Arms the fault points of a running program; see server/base/fault.h."""

import contextlib
import mmap
import struct

_STATE = struct.Struct("=4q96s")


class Faults:
    def __init__(self, case):
        path = case.write("faults", bytes(_STATE.size))
        self.env = {"TAPEGATE_FAULT_FILE": path}
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)

    @property
    def fired(self):
        return bool(_STATE.unpack(self._memory)[3])

    @contextlib.contextmanager
    def failing(self, prefix, nth):
        self._memory[:] = _STATE.pack(0, nth, 0, 0, prefix.encode())
        self._memory[:8] = struct.pack("=q", 1)
        try:
            yield
        finally:
            self._memory[:8] = bytes(8)

"""Runs commands side by side, prints each one's result as it ends, and adds up their counts."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tapegate-dev"
DEV = "build/dev"
CORES = len(os.sched_getaffinity(0))
TIME_LIMIT = 1200  # seconds for one job, so that a hang is named before CI's own limit ends the run
IDLE_WINDOW = 0.5  # seconds over which the cores are watched before one more job starts
IDLE_SHARE = 0.1

_running: set[int] = set()


@dataclass
class Count:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    skips: tuple[tuple[str, str], ...] = ()  # why each was skipped, and what it is

    def __add__(self, other: "Count") -> "Count":
        skipped, skips = self.skipped + other.skipped, self.skips + other.skips
        return Count(self.passed + other.passed, self.failed + other.failed, skipped, skips)


@dataclass
class Job:
    name: str
    command: list[str]
    count: Callable[[str], Count] | None = None  # reads the output; without it, the job is one check
    env: dict[str, str] = field(default_factory=dict)
    targets: list[str] = field(default_factory=list)  # what must be built first
    quiet: bool = False  # says nothing when it passes


class _Cores:
    """Those that this process may use."""

    def __init__(self) -> None:
        self._since, self._idle = time.monotonic(), self._idle_seconds()

    def have_time_to_spare(self) -> bool:
        """True at most once in a window, so that each added job shows its load before the next."""
        now = time.monotonic()
        if now - self._since < IDLE_WINDOW:
            return False
        idle = self._idle_seconds()
        share = (idle - self._idle) / (now - self._since) / CORES
        self._since, self._idle = now, idle
        return share > IDLE_SHARE

    @staticmethod
    def _idle_seconds() -> float:
        """With the time spent waiting for a disk."""
        ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        rows = map(str.split, Path("/proc/stat").read_text().splitlines())
        return sum(int(row[4]) + int(row[5]) for row in rows if row[0] in ours) / os.sysconf("SC_CLK_TCK")


def install(*groups: str) -> Count:
    return Count(failed=int(subprocess.run([ROOT / "scripts/lib/install", *groups]).returncode != 0))


def configure() -> None:
    """Run every time, so that the compilation database knows of new files."""
    options = ["-G", "Ninja", "-DTAPEGATE_TESTS=ON", "-DTAPEGATE_SANITIZE=address,undefined"]
    done = subprocess.run(["cmake", "-S", ".", "-B", DEV, *options], cwd=ROOT, stdout=subprocess.DEVNULL)
    generate = ["ninja", "-C", DEV, "console_files"]  # which clang-tidy reads
    if done.returncode or subprocess.run(generate, cwd=ROOT, stdout=subprocess.DEVNULL).returncode:
        sys.exit(conclude(Count(failed=1)))


def run_all(jobs: Iterable[Job], width: int = CORES) -> Count:
    """Starts them in their order, `width` at a time, and up to twice as many while those leave the cores idle."""
    total, failures = Count(), []
    waiting, cores = deque(jobs), _Cores()
    started: set[Future[tuple[str, Count, str]]] = set()
    with ThreadPoolExecutor(2 * width) as pool:
        try:
            while waiting or started:
                wanted = min(2 * width, max(width, len(started) + cores.have_time_to_spare()))
                while waiting and len(started) < wanted:
                    started.add(pool.submit(_run, waiting.popleft()))
                ended, started = wait(started, IDLE_WINDOW, FIRST_COMPLETED)
                for name, count, report in (future.result() for future in ended):
                    print(report, end="", flush=True)
                    total += count
                    failures += [name] if count.failed else []
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for pid in list(_running):
                _end_group(pid)
    if failures:
        print("\nFailed:", *sorted(failures), sep="\n  ")
    return total


def conclude(total: Count) -> int:
    """Prints what was skipped, by reason, and the closing line. Returns the exit status."""
    for reason in sorted({reason for reason, _ in total.skips}):
        print(f"\nSkipped: {reason}", *sorted(name for why, name in total.skips if why == reason), sep="\n  ")
    if total.skipped:
        print(f"{total.skipped} skipped")
    print(f"{total.passed} passed, {total.failed} failed")
    return 1 if total.failed else 0


def _run(job: Job) -> tuple[str, Count, str]:
    start = time.monotonic()
    try:
        status, output = _execute(job)
    except FileNotFoundError:
        skip = Count(skipped=1, skips=((f"needs {job.command[0]}", job.name),))
        count = Count(failed=1) if job.count or os.environ.get("CI") else skip
        return job.name, count, f"{'FAIL' if count.failed else 'skip'} {job.name}: there is no {job.command[0]}\n"
    count = job.count(output) if job.count else Count(passed=int(status == 0))
    if not count.failed and (status or count == Count()):
        count.failed = 1  # a crash, a leak found at exit, or a file with no test in it
    line = f"{job.name} ({time.monotonic() - start:.1f} s)"
    if count.failed:
        return job.name, count, f"FAIL {line}, status {status}\n{output.rstrip()}\n\n"
    return job.name, count, "" if job.quiet else f"ok   {line}\n"


def _execute(job: Job) -> tuple[int, str]:
    env = os.environ | {"PATH": f"{CACHE}/bin:{os.environ['PATH']}"} | job.env
    # A file and not a pipe, which something that the job left running could hold open.
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            job.command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        _running.add(child.pid)
        note = ""
        try:
            child.wait(TIME_LIMIT)
        except subprocess.TimeoutExpired:
            note = f"\nstill running after {TIME_LIMIT} s"
            _end_group(child.pid)
        _running.discard(child.pid)
        log.seek(0)
        return child.wait(), log.read().decode(errors="replace") + note


def _end_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)

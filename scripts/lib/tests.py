"""Builds with ASan and UBSan, and runs the C unit tests, the Lua specs and the end-to-end tests."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import linters
from jobs import CORES, DEV, ROOT, Count, Job, conclude, configure, install, run_all

UNIT, LUA, END_TO_END = "spec/unit/*/*_test.c", "spec/**/*_spec.lua", "spec/e2e/test_*.py"
# Each takes more than a minute and a half in CI. They start first, in this order, so that short jobs fill the end.
SLOWEST = (
    "test_console",
    "test_on_fleet",
    "test_packages",
    "test_fleet_failures",
    "test_fork_agents",
    "test_inputs",
    "test_outbox_s3",
    "test_corpus",
    "test_replay_gemini",
    "test_replay_codex",
    "test_working_tree",
    "test_verdict",
    "test_fleet",
)


def found(pattern: str, names: Sequence[str] = ()) -> list[Path]:
    """With `names`, only the files whose path holds one of them."""
    paths = sorted(path.relative_to(ROOT) for path in ROOT.glob(pattern))
    return [path for path in paths if any(name in str(path) for name in names or [""])]


def number(pattern: str, output: str) -> int:
    """What `pattern` captures where it last matches."""
    return int([0, *re.findall(pattern, output, re.MULTILINE)][-1])


def skips(output: str) -> tuple[tuple[str, str], ...]:
    """The reason and name of each test, class or part of a test that `unittest -v` skipped."""
    listed, name = [], ""
    for line in output.splitlines():  # a test's docstring, or what it prints, parts its name from its result
        if started := re.match(r" *\w+ \(([\w.]+)\)(.*?)(?: \.\.\. |$)", line):
            name = started[1] + started[2]
        if skipped := re.search(r"(?:^| \.\.\. )skipped ['\"](.*)['\"]$", line):
            listed.append((skipped[1], name))
    return tuple(listed)


def program(source: Path) -> str:
    """The name that spec/unit/CMakeLists.txt gives it."""
    return f"{source.parent.name}_{source.stem}"


def unit_tests(names: list[str]) -> Iterator[Job]:
    def count(output: str) -> Count:
        passed, failed = (len(re.findall(rf"^{word} \d+ ", output, re.MULTILINE)) for word in ("ok", "not ok"))
        return Count(passed, failed)

    env = {"CMOCKA_MESSAGE_OUTPUT": "TAP", "UBSAN_OPTIONS": "print_stacktrace=1"}
    for source in found(UNIT, names):
        yield Job(str(source), [f"{DEV}/spec/unit/{program(source)}"], count, env, [program(source)])


def lua_specs(names: list[str]) -> Iterator[Job]:
    def count(output: str) -> Count:
        words = ("success", "failure", "error", "pending")
        passed, failed, errors, pending = (number(rf"(\d+) {word}\w* [/:]", output) for word in words)
        return Count(passed, failed + errors, pending)

    if specs := found(LUA, names):
        arguments = map(str, specs) if names else ["--require-specs", "spec"]
        yield Job("Lua specs", [f"{DEV}/tapegate", "rules", "test", *arguments], count, targets=["tapegate"])


def as_several_users() -> list[str]:
    """What makes an ordinary user the root of a namespace with other users in it, where the system allows that."""
    wrapper = ["unshare", "--map-root-user", "--map-auto"]
    trial = ["env", *wrapper, "setpriv", "--reuid=65534", "true"]
    return wrapper if os.geteuid() and subprocess.run(trial, capture_output=True).returncode == 0 else []


def end_to_end_tests(names: list[str], only: str) -> Iterator[Job]:
    def count(output: str) -> Count:
        failed = len(set(re.findall(r"^(?:FAIL|ERROR): \w+ \((\S+)\)", output, re.MULTILINE)))
        skipped = number(r"^(?:OK|FAILED) \(.*skipped=(\d+)", output)
        passed = max(0, number(r"^Ran (\d+) tests? in", output) - failed - skipped)
        return Count(passed, failed, skipped, skips(output))

    tools = [program(source) for source in found("spec/unit/*/*_tool.c")]
    for file in sorted(found(END_TO_END, names), key=lambda file: (*SLOWEST, file.stem).index(file.stem)):
        command = [sys.executable, "-m", "unittest", "-v", *(["-k", only] if only else []), file.stem]
        if file.stem == "test_installed":
            command = [*as_several_users(), *command]
        if file.stem == "test_packages":
            command = ["sh", "-c", 'scripts/package deb && exec "$@"', "sh", *command]
        yield Job(str(file), command, count, {"PYTHONPATH": f"{ROOT}/spec/e2e"}, ["tapegate", *tools])


def build(jobs: list[Job]) -> bool:
    configure()
    targets = sorted({target for job in jobs for target in job.targets})
    return subprocess.run(["ninja", "-C", DEV, "--quiet", "-k", "0", f"-j{CORES}", *targets], cwd=ROOT).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser("scripts/test", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="run the test files whose path holds NAME")
    parser.add_argument("-k", default="", metavar="TEXT", help="of end-to-end tests, those whose name holds TEXT")
    parser.add_argument("--all", action="store_true", help="also the linters, fuzzers and TSan")
    args = parser.parse_args()

    for name in args.names:
        if not any(found(pattern, [name]) for pattern in (UNIT, LUA, END_TO_END)):
            parser.error(f"no test file's path holds {name!r}")
    jobs = [*end_to_end_tests(args.names, args.k), *lua_specs(args.names), *unit_tests(args.names)]

    files = linters.project_files([]) if args.all else []
    with ThreadPoolExecutor(1) as installer:  # beside the build, but one at a time, as apt wants
        # A job has no terminal at which sudo could ask for a password, so what packaging needs is installed here too.
        groups = ["agents", "package"] if found(END_TO_END, args.names) else []
        installs = [installer.submit(install, "test", *groups)]
        if args.all:
            installs += [installer.submit(linters.install_for, files), installer.submit(install, "fuzz")]
        built = build(jobs)
        if built and not installs[-1].done() and any(job.name.endswith("/test_packages.py") for job in jobs):
            # The cores would idle meanwhile. That test needs this build, and reports it if it fails.
            subprocess.run(["scripts/build"], cwd=ROOT, capture_output=True)
        total = sum((done.result() for done in installs), Count(failed=int(not built)))
    if not built:
        jobs = []
    if args.all:
        jobs = [Job("ThreadSanitizer", ["scripts/test-threads"]), Job("fuzzers", ["scripts/fuzz", "10"]), *jobs]
        jobs += [*linters.formatters(files, False), *linters.linters(files)]
    return conclude(total + run_all(jobs, 2 * CORES))  # since tests spend much of their time waiting


if __name__ == "__main__":
    sys.exit(main())

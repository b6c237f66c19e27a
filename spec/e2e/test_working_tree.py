"""What a rerun's copy has of the recorded tree: ignored files, git's state and settings, and commits' ids."""

import json
import os
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

from support import CLAUDE, CODEX, KEYS, ROOT, Model, Say, Shell
from test_replay_command import Commands, files_of

IDENTITY = "[user]\nname = Test\nemail = test@example.invalid\n"
MAKEFILE = "a: a.o\n\tcc -o a a.o\na.o: a.c\n\tcc -c a.c\n"
PROGRAM = '#include <stdio.h>\nint main(void) { puts("first"); }\n'
LATER = {"TZ": "Pacific/Kiritimati"}  # a commit hashes its zone, so none gets its id by being made in the same second


class Project(Commands):
    def setUp(self):
        super().setUp()
        self.write("home/.gitconfig", IDENTITY)

    def make_repository(self, files=None, name="work"):
        for path, content in (files or {"a.txt": "text\n"}).items():
            self.write(f"{name}/{path}", content)
        for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "First"]):
            self.git(*command, cwd=self.dir / name)
        return self.dir / name

    def make_built_project(self):
        self.make_repository({".gitignore": "a\n*.o\n", "Makefile": MAKEFILE, "a.c": PROGRAM})
        self.spawn("make").wait()

    def assertPrintsTheSame(self, recorded, *flags, run="last", **options):
        """Byte for byte, so that no loosener has a say. Returns our own notes."""
        done = self.tapegate("replay", run, "--json", *flags, status=None, **options)
        lines = done.stderr.splitlines(keepends=True)
        self.assertEqual("".join(line for line in lines if not line.startswith("tapegate: ")), recorded.stdout)
        self.assertEqual((done.json["divergence"], done.json["status"]), (None, "complete"))
        return "".join(line for line in lines if line.startswith("tapegate: "))

    def copy_of(self, *flags, run="last", **options):
        """The copy as a replay begins with it, and what was said of it."""
        done = self.tapegate("replay", run, "--json", "--keep", *flags, "--", "true", status=None, **options)
        return Path(done.json["folder"]), done.stderr

    def move_elsewhere(self, run="last"):
        self.tapegate("export", run, "--with-tree", "-o", self.dir / "run.tar")
        key = self.write("key", self.tapegate("seal-key").stdout)
        self.env["TAPEGATE_DATA"] = self.dir / "another machine"
        self.env["HOME"] = self.folder("another home")
        self.tapegate("import", self.dir / "run.tar", "--trust", key)
        return "--trust", key


class IgnoredFiles(Project):
    def test_a_project_that_was_built_before_rebuilds_what_it_rebuilt(self):
        self.make_built_project()
        done = self.record_commands("make && ./a", "sed -i s/first/second/ a.c", "make && ./a")
        self.assertEqual(done.stdout, "make: 'a' is up to date.\nfirst\ncc -c a.c\ncc -o a a.o\nsecond\nDone.\n")
        self.assertEqual(self.assertPrintsTheSame(done), "")
        shutil.rmtree(self.work)
        self.assertEqual(self.assertPrintsTheSame(done, cwd=self.home), "")

    def test_a_file_that_is_written_over_or_removed_is_kept_with_its_mode_time_and_links(self):
        self.make_repository({".gitignore": "deps/\n*.log\n"})
        for number in range(300):
            self.write(f"work/deps/lib/{number}.js", str(number))
        self.write("work/deps/tool", "#!/bin/sh\necho ran\n").chmod(0o750)
        self.write("work/deps/empty", "")
        self.folder("work/deps/hollow")
        (self.work / "deps/link").symlink_to("tool")
        os.utime(self.write("work/run.log", "before\n"), ns=(1, 1_500_000_000_123_456_789))
        done = self.record_commands(
            "deps/link; cat run.log deps/lib/299.js; stat -c '%n %a %s %.9Y' run.log deps/tool deps/empty; ls deps",
            "echo after >> run.log; rm -r deps",
        )
        self.assertIn("1500000000.123456789", done.stdout)
        self.assertPrintsTheSame(done)

    def test_a_file_with_a_secret_is_not_kept_and_is_left_out_once_it_changes(self):
        self.make_repository({".gitignore": ".env\nlocal.toml\nSecrets/\n"})
        self.write("work/Secrets/db/login.txt", "made-up-password\n")
        key = next(iter(KEYS.values()))
        self.write("work/.env", "PLAIN=made-up-password\n")
        self.write("work/local.toml", f"key = '{key}'\n")
        self.record_commands("echo MORE=1 >> .env")
        self.assertNotStored("made-up-password", key)
        copy, said = self.copy_of()
        self.assertEqual([(copy / name).exists() for name in (".env", "local.toml")], [False, True])
        self.assertRegex(said, r"left out of the copy.* since the run began: \.env\n")

    def test_of_a_folder_too_large_to_keep_only_what_has_not_changed_is_taken(self):
        self.make_repository({".gitignore": "big/\nhuge/\n"})
        for name, size in (("big/blob", 300 << 20), ("huge/blob", 1100 << 20)):
            os.truncate(self.write(f"work/{name}", ""), size)
        self.write("work/big/same", "same")
        self.write("work/big/forged", "old")
        self.record_commands(
            "touch -r big/forged t; printf new > big/forged; touch -r t big/forged",
            "touch big/made huge/made; rm big/blob",
        )
        self.assertLess(sum(file.stat().st_size for file in self.data.rglob("*") if file.is_file()), 10 << 20)
        copy, said = self.copy_of()
        self.assertEqual(
            ([file.name for file in (copy / "big").iterdir()], (copy / "huge").exists()), (["same"], False)
        )
        self.assertRegex(said, "left out of the copy.*: huge, big/blob, big/forged\n|: big/blob, big/forged, huge\n")

    def test_they_are_shared_between_runs_never_exported_and_removed_with_the_run(self):
        self.make_repository({".gitignore": "deps/\n"})
        self.write("work/deps/lib", "content of a package")
        for _ in range(2):
            self.record_commands("echo made by the | rev > deps/made")
        copies = [file for file in self.data.rglob("*") if file.is_file() and b"of a package" in file.read_bytes()]
        self.assertEqual((len(copies), len({file.stat().st_ino for file in copies})), (2, 1))
        said = self.tapegate("export", "last", "--with-tree", "-o", self.dir / "run.tar").stderr
        with tarfile.open(self.dir / "run.tar") as archive:
            self.assertEqual([name for name in archive.getnames() if "/local" in name], [])
        self.assertNotIn("deps/", said)
        for run in self.tapegate("ls", "--json").json["runs"]:
            self.tapegate("rm", run["run"])
        self.assertNotStored("of a package")

    def test_an_imported_tape_takes_none_from_its_future(self):
        self.make_repository({".gitignore": "out/\n"})
        self.write("work/out/same", "same")
        self.write("work/out/changed", "old")
        self.record_commands("echo new > out/changed; echo new > out/made")
        copy, said = self.copy_of(*self.move_elsewhere())
        self.assertEqual([file.name for file in (copy / "out").iterdir()], ["same"])
        self.assertIn("out/changed, out/made", said)

    def test_in_place_and_with_no_tree_they_are_todays(self):
        self.make_repository({".gitignore": "*.log\n"})
        self.write("work/run.log", "then\n")
        self.record_commands("cat run.log")
        self.write("work/run.log", "today\n")
        self.assertEqual(self.replay("--in-place", status=3)["divergence"]["got"], "today\n")
        shutil.rmtree(self.tape().folder.parent / "tree")
        self.assertEqual(self.replay(status=3)["divergence"]["got"], "today\n")


class Commits(Project):
    def test_each_kind_of_commit_gets_its_recorded_id_and_the_users_keep_their_dates(self):
        self.write("home/.gitconfig", IDENTITY + "[alias]\nci = commit\n[init]\ndefaultBranch = trunk\n")
        self.make_repository()
        began = int(self.git("log", "--format=%ct"))
        done = self.record_commands(
            "echo 1 > b; git add b; git commit -m One; git commit --amend --no-edit; git rev-parse HEAD",
            "git show",
            "sleep 1; git ci --amend -m Amended && git tag -a v1 -m Tag && git rev-parse v1",
            "git checkout -qb side HEAD~; echo 2 > c; git add c; git -C . -c color.ui=never commit -m Side",
            "git checkout -qb picked main; git cherry-pick side; git checkout -qb rebased side; git rebase -q main",
            "git checkout -q main; bash -lc 'git merge --no-edit side'",
            "echo 3 >> b; git stash; git stash pop; GIT_COMMITTER_DATE='2001-01-01 00:00 +0000' git commit -am Old",
            "git revert --no-edit HEAD; git gc -q; git log --graph --all --format=fuller",
            "cd $(mktemp -d); git init -q; git branch --show-current",
        )
        self.assertRegex(done.stdout, r"(?s)Dropped refs/stash@\{0\} \([0-9a-f]{40}\).*Merge branch 'side'.*\ntrunk\n")
        self.assertGreater(int(self.git("log", "-1", "--format=%ct")), began)
        self.write("home/.gitconfig", "[user]\nname = Another\n")
        before = files_of(self.work)
        self.assertPrintsTheSame(done, env=LATER)
        self.assertEqual(files_of(self.work), before)
        self.assertPrintsTheSame(done, *self.move_elsewhere(), env=LATER)

    def test_the_users_own_commit_lends_no_date_when_the_run_packs_it(self):
        self.make_repository()
        self.spawn(
            "git", "commit", "--allow-empty", "-m", "Mine", env={"GIT_COMMITTER_DATE": "2090-01-01 00:00 +0000"}
        ).wait()
        done = self.record_commands("git commit --allow-empty -m One; git rev-parse HEAD", "git gc -q")
        self.assertPrintsTheSame(done, env=LATER)

    def test_without_a_sandbox_and_in_a_repository_that_the_run_made(self):
        done = self.record_commands("git init -qb main; echo 1 > a; git add a; git commit -m One", "git log")
        self.assertPrintsTheSame(done, "--no-isolation", env=LATER)

    def test_a_commit_that_really_differs_gets_another_id(self):
        self.make_repository()
        self.record_commands('git commit -q --allow-empty -m "$WORDS"; git rev-parse HEAD | rev', env={"WORDS": "a"})
        self.assertEqual(self.replay(env={"WORDS": "a"})["status"], "complete")
        self.assertEqual(self.replay(env={"WORDS": "b"}, status=3)["divergence"]["kind"], "tool")

    def test_a_fork_dates_its_live_commits_itself_and_replays(self):
        self.make_repository()
        self.record_commands("git commit --allow-empty -m One", "git commit --allow-empty -m Two; git log")
        fork = self.replay("--at-seq", 1, env=LATER)
        self.assertEqual(
            self.git("log", "-2", "--format=%cd", "--date=format:%z", cwd=fork["folder"]), "+1400\n+0000\n"
        )
        again = self.replay("--keep", run=fork["live_run"])
        self.assertEqual(self.git("log", cwd=again["folder"]), self.git("log", cwd=fork["folder"]))

    def test_a_real_agent_shows_the_commit_that_it_made(self):
        self.make_repository()

        def show(_):
            return Shell(f"git show {self.git('rev-parse', 'HEAD').strip()}; git log --graph")

        # Codex's own sandbox lets nothing write to .git.
        for agent in (CLAUDE, replace(CODEX, words=(*CODEX.words[:-1], "danger-full-access"))):
            self.provider.answer = Model([Shell(f"git commit --allow-empty -m By-{agent.harness}"), show, Say("Done.")])
            self.record(agent, "Commit")
            self.assertIn(f"    By-{agent.harness}", self.provider.answer.turns[-1].outputs[-1])
            self.assertEqual(self.replay("--strict", env=agent.env() | LATER, status=None)["divergence"], None)


class Repositories(Project):
    def test_filters_work_as_they_did_and_run_only_in_the_sandbox(self):
        ran = self.dir / "ran"
        self.git("init", "-b", "main")
        self.git("config", "filter.shout.clean", f"touch {ran}; tr a-z A-Z")
        self.git("config", "filter.shout.smudge", "tr A-Z a-z")
        self.git("lfs", "install", "--local")
        self.make_repository(
            {".gitattributes": "*.txt filter=shout\n*.bin filter=lfs -text\n", "a.txt": "quiet\n", "b.bin": "large\n"}
        )
        done = self.record_commands(
            "touch a.txt b.bin; git status -s; git show HEAD:a.txt HEAD:b.bin",
            "rm a.txt b.bin; git checkout -q .; cat a.txt b.bin",
            "echo larger > b.bin; git commit -am More; git lfs ls-files",
        )
        self.assertRegex(done.stdout, r"(?s)^QUIET\nversion https://git-lfs.*\nquiet\nlarge\n")
        ran.unlink()
        self.assertPrintsTheSame(done)
        self.assertIn("only in a sandbox", self.tapegate("replay", "last", "--no-isolation", status=None).stderr)
        copy, _ = self.copy_of()
        os.utime(copy / "a.txt")
        self.git("status", cwd=copy)
        self.assertFalse(ran.exists())

    def test_settings_with_credentials_are_not_kept(self):
        key = next(iter(KEYS.values()))
        self.write(
            "home/.gitconfig",
            f"{IDENTITY}[credential]\nhelper = made-up-helper\n[alias]\nup = !curl -u {key}\nst = status -sb\n"
            "get = fetch https://made-up-token@example.invalid/x\n[http]\nextraHeader = made-up-header\n"
            '[remote "https://made-up-token@example.invalid/x"]\npartialCloneFilter = blob:none\n',
        )
        self.make_repository()
        self.assertPrintsTheSame(self.record_commands("git st"))
        self.assertNotStored("made-up-helper", "made-up-token", "made-up-header", key)

    def test_a_shared_clone_replays_when_its_lender_is_gone(self):
        lender = self.make_repository(name="lender")
        self.git("clone", "--shared", lender, self.work)
        done = self.record_commands("git log --stat; git commit --allow-empty -m Mine")
        shutil.rmtree(lender)
        self.assertPrintsTheSame(done)
        self.assertPrintsTheSame(done, *self.move_elsewhere())

    def test_a_sparse_index_stays_sparse(self):
        self.make_repository({"in/a": "a", "out/b": "b"})
        self.git("sparse-checkout", "set", "--sparse-index", "in")
        done = self.record_commands("git status; git ls-files --sparse; git sparse-checkout add out; ls")
        self.assertIn("in/a\nout/\n", done.stdout)
        self.assertPrintsTheSame(done)

    def test_plumbing_finds_the_copys_files_unchanged(self):
        self.make_repository()
        self.assertPrintsTheSame(self.record_commands("git diff-index HEAD; git diff-files"))

    def test_a_linked_worktree_is_one_in_the_copy_and_the_users_repository_is_not_touched(self):
        main = self.make_repository(name="main")
        self.git("worktree", "add", "-b", "other", self.dir / "other", cwd=main)
        self.git("worktree", "add", "-b", "side", self.work, cwd=main)
        done = self.record_commands(
            "cat .git; git worktree list; git branch; git rev-parse --git-common-dir",
            "git checkout main; git commit --allow-empty -m Side",
        )
        self.assertIn("+ other", done.stdout)
        before = files_of(main)
        self.assertPrintsTheSame(done, env=LATER)
        self.git("commit", "--allow-empty", "-m", "In the copy", cwd=self.copy_of()[0])
        self.assertEqual(files_of(main), before)
        in_place = self.tapegate("replay", "last", "--in-place", status=None).stdout
        self.assertEqual(("+ other" in in_place, "prunable" in in_place), (True, False))

    def assertClaudeReplays(self):
        self.provider.answer = Model([Shell("ls"), Say("Done.")])
        self.record(CLAUDE, "Look")
        self.assertEqual(self.replay(env=CLAUDE.env(), status=None)["divergence"], None)

    def test_claude_code_in_a_linked_worktree(self):
        self.git("worktree", "add", "-b", "side", self.work, cwd=self.make_repository(name="main"))
        self.assertClaudeReplays()

    def test_claude_code_below_a_folder_with_an_empty_git(self):
        self.folder(".git")
        self.assertClaudeReplays()


class KilledGit(Project):
    # The kernel may kill git for want of memory while git holds the lock of the index that it writes.
    GIT = """#!/bin/sh
    case "$GIT_DIR:$*" in *snapshots:*update-index*{flag}*)
        if rm "{marker}" 2>/dev/null; then : > "${{GIT_INDEX_FILE:-$GIT_DIR/index}}.lock"; kill -9 $$; fi
    esac
    exec {git} "$@"
    """

    def record_with_one_kill(self, flag):
        self.make_repository()
        marker = self.work / "kill"
        self.write("bin/git", self.GIT.format(flag=flag, marker=marker, git=shutil.which("git"))).chmod(0o755)
        commands = "touch kill b.txt && git add b.txt", "git commit -qm Second && touch c.txt"
        self.record_commands(*commands, env={"PATH": f"{self.dir / 'bin'}:{self.env['PATH']}"})
        self.assertFalse(marker.exists())
        return self.tape()

    def test_it_costs_one_snapshot_of_the_files(self):
        tape = self.record_with_one_kill("--add")
        self.assertEqual(["tree" in entry for entry in tape.entries], [True, False, True])

    def test_it_costs_no_later_state_of_the_repository(self):
        tape = self.record_with_one_kill("--index-info")
        self.assertTrue(tape.entries[-1]["tree_state"].get("git"))


class Released(Project):
    def unpack(self, release):
        """Its run must replay, as it was kept and as it was exported. Gives its folder, and the flags to trust it."""
        shutil.unpack_archive(ROOT / f"spec/fixtures/trees/{release}.tar.xz", kept := self.folder(release))
        self.write("work/run.log", "from the future\n")
        trust = "--trust", kept / "key"
        self.tapegate("import", kept / "run.tar", *trust)
        for run in (kept / "run", "last"):
            self.assertEqual(self.replay("--strict", *trust, run=run)["status"], "complete")
        return kept, trust

    def seen_at_the_end(self, run, command, *flags):
        self.provider.answer = Model([Shell("false"), Shell("false"), Shell(command), Say("Seen.")])
        said = self.tapegate("fork", run, "--at-seq", 2, *flags).stderr
        return self.provider.answer.turns[-1].outputs[-1], said

    def test_a_tree_that_a_release_kept_or_exported_restores_and_takes_no_later_ignored_file(self):
        kept, trust = self.unpack("0.1.0")
        copy, said = self.copy_of(*trust, run=kept / "run")
        self.assertEqual(((copy / "a.txt").read_text(), (copy / "run.log").exists()), ("first\n", False))
        self.assertIn("since the run began: run.log", said)
        seen, said = self.seen_at_the_end(kept / "run", "cat a.txt", *trust)
        self.assertEqual(seen, "second\n")
        self.assertIn("does not have git's state at that step", said)

    def test_the_second_releases_has_its_commits_ignored_files_test_and_forks(self):
        kept, trust = self.unpack("0.2.0")
        seen, _ = self.seen_at_the_end(kept / "run", "cat a.txt run.log; git log --format=%s", *trust)
        self.assertEqual(seen, "second\nignored\nSecond\nFirst\n")
        self.assertEqual(self.tapegate("test", "--json", cwd=kept / "project").json["passed"], 1)

        self.env["TAPEGATE_DATA"] = kept / "data"
        forks = json.loads((kept / "facts.json").read_text())
        for fork in forks.values():
            self.assertEqual(self.replay("--strict", run=fork)["status"], "complete")
        runs = {run["run"]: run for run in self.tapegate("ls", "--json").json["runs"]}
        self.assertTrue(runs[forks["fork"]]["extra"]["trial"]["passed"])

"""The tree at a later step, as `fork` restores it and as `replay --from-tape` brings a copy to it."""

import hashlib
import shutil
import zlib
from pathlib import Path

from support import Model, Say, Shell
from test_working_tree import Project

LOOK = (
    "git status; git log --graph --all --format='%H %s %d'; git stash list; git reflog; git diff --cached; "
    "git remote -v; git fsck --no-dangling; find . -path ./.git -prune -o -print | sort"
)


class Steps(Project):
    def seen_in_fork(self, at_seq, command, *flags):
        """What the first live command prints, and the fork."""
        self.provider.answer = Model([*[Shell("false")] * at_seq, Shell(command), Say("Seen.")])
        done = self.tapegate("fork", self.run_name, "--at-seq", at_seq, "--json", *flags)
        return self.provider.answer.turns[-1].outputs[-1], done.json["forks"][0]

    def record_and_look(self, *commands, look=LOOK):
        """Each command is followed by a look, whose output is returned."""
        self.record_commands(*(f"{{ {command}; }} > /dev/null 2>&1; {look}" for command in commands))
        self.run_name = self.tape().run
        return self.provider.answer.turns[-1].outputs

    def test_git_agrees_with_the_history_at_each_step_here_and_elsewhere(self):
        self.make_repository({"a.txt": "text\n", "b.txt": "text\n"})
        looks = self.record_and_look(
            "git checkout -b side; echo side > a.txt; git commit -am Side; git remote add up ../up",
            "git checkout main; echo main > a.txt; git commit -am Main; echo 1 > b.txt; git stash; git merge side",
            "git merge --abort; git branch -D side; git stash drop; git commit --amend -m Last; git gc --prune=now",
        )
        self.assertRegex(looks[1], r"(?s)both modified.*stash@\{0\}")
        last = self.git("rev-parse", "HEAD").strip()
        shutil.rmtree(self.work / ".git")
        for at_seq, look in enumerate(looks, 1):
            seen, fork = self.seen_in_fork(at_seq, LOOK)
            self.assertEqual(seen, look)
            objects = self.git("cat-file", "--batch-check", "--batch-all-objects", cwd=fork["folder"])
            self.assertEqual(last in objects, at_seq == 3)
        self.assertEqual(self.seen_in_fork(2, LOOK, *self.move_elsewhere(self.run_name))[0], looks[1])

    def test_files_folders_and_links_may_take_each_others_places(self):
        files = {name: name for name in ("file", "link", "dir/a", "moved/a", "emptied/a", "kept.o", "repo")}
        self.make_repository(files)
        self.write("work/.gitignore", "*.o\n")
        look = "find . -name .git -prune -o -printf '%p %y\\n' | sort; cat kept.o"
        looks = self.record_and_look(
            "rm -r file link dir kept.o emptied/a repo; mkdir -p file ':n*/in/empty'; echo 1 > file/a; "
            "ln -s file link; "
            "echo 2 > dir; ln -s dir kept.o; touch ':n*/in/a' ':n*/in/a.o' emptied/a.o; git init repo; touch repo/a; "
            "mv moved there; ln -s there moved",
            "mkdir $(seq 70); touch 1/a 2/a.o file/b",
            look=look,
        )
        for at_seq, seen in enumerate(looks, 1):
            self.assertEqual(self.seen_in_fork(at_seq, look)[0], seen)
        store = self.tape(self.run_name).folder.parent / "tree/snapshots"
        kept = self.git("--git-dir", store, "ls-tree", "-r", "--name-only", self.tape(self.run_name).entries[1]["tree"])
        self.assertEqual(
            kept.split(), [".gitignore", ":n*/in/a", "dir", "file/a", "kept.o", "link", "moved", "there/a"]
        )

    def test_a_large_tree_misses_no_change_though_its_index_is_split(self):
        for number in range(1000):
            self.write(f"work/many/{number}", "aaa\n")
        self.write("work/.gitignore", "*.o\n")
        # The file keeps its size, its inode and the second of its times, in which the index is written too.
        self.record_commands(
            "sleep 0.$(printf %09d $((999999999 - 1$(date +%N) % 1000000000))); echo bbb > many/1",
            "echo ccc > many/1; rm many/2; echo new > many/new; touch many/new.o",
            "echo ddd > many/1; touch many/*; git init -q many; echo inner > many/inner # offline",
            "cat many/1 many/inner",
        )
        tape = self.tape()
        store, trees = tape.folder.parent / "tree/snapshots", [entry["tree"] for entry in tape.entries]
        self.assertEqual(len(list(store.glob("sharedindex.*"))), 1)
        self.assertEqual(
            [self.git("--git-dir", store, "diff", "--name-status", *pair).split() for pair in zip(trees, trees[1:4])],
            [["M", "many/1"], ["M", "many/1", "D", "many/2", "A", "many/new"], ["M", "many/1", "A", "many/inner"]],
        )
        plan = self.replay("--from-tape", "sleep|offline", "--strict")
        self.assertEqual((plan["status"], plan["tree_compared"]), ("complete", True))

    def test_a_rebase_in_progress_can_be_finished_in_a_linked_worktree(self):
        main = self.make_repository(name="main")
        self.git("worktree", "add", "-b", "side", self.work, cwd=main)
        self.write("main/a.txt", "main\n")
        self.git("commit", "-am", "Main", cwd=main)
        self.record_and_look("echo side > a.txt; git commit -am Side; git rebase main", "git rebase --abort")
        finish = "git add a.txt; git -c core.editor=true rebase --continue > /dev/null 2>&1; git log --format=%s%d"
        seen, fork = self.seen_in_fork(1, finish)
        self.assertEqual(seen, "Side (HEAD -> side)\nMain (main)\nFirst\n")
        self.assertEqual(self.replay("--strict", run=fork["run"])["status"], "complete")

    def test_a_build_is_as_far_as_it_was_at_that_step(self):
        self.make_built_project()
        looks = self.record_and_look(
            "sed -i s/first/second/ a.c",
            "make; mkdir empty",
            "sed -i s/second/third/ a.c; make; rm a.o; rmdir empty",
            look="./a; make -n; ls",
        )
        self.assertEqual([look.split("\n")[0] for look in looks], ["first", "second", "third"])
        self.assertIn("up to date", looks[1])
        for at_seq, look in enumerate(looks, 1):
            self.assertEqual(self.seen_in_fork(at_seq, "./a; make -n; ls")[0], look)

    def test_a_command_from_the_tape_leaves_its_commits_and_ignored_files_for_those_that_run(self):
        self.make_repository({".gitignore": "deps/\n", "a.txt": "text\n"})
        self.write("work/deps/old", "old")
        done = self.record_commands(
            "rm deps/old; mkdir deps/new; echo 1 > deps/new/lib; echo 2 > a.txt; git commit -qam Update # offline",
            f"{LOOK}; cat deps/new/lib; git commit --allow-empty -m Next",
        )
        shutil.rmtree(self.work / "deps")
        plan = self.replay("--from-tape", "offline", "--strict", "--keep")
        self.assertEqual((plan["status"], plan["forgiven"]), ("complete", []))
        self.assertIn("./deps/new/lib\n", done.stdout)
        self.assertEqual(self.git("rev-parse", "HEAD", cwd=plan["folder"]), self.git("rev-parse", "HEAD"))

    def test_a_missing_snapshot_is_refused_before_the_provider_is_called(self):
        self.record_commands("echo 1 > a", "true")
        tape = self.tape()
        digest = tape.entries[1]["tree"]
        Path(tape.folder.parent, "tree/snapshots/objects", digest[:2], digest[2:]).unlink()
        self.assertIn("at step 2 is missing", self.tapegate("fork", "last", "--at-seq", 1, status=1).stderr)
        self.assertEqual((self.provider.requests, list(self.data.glob("forks/*"))), ([], []))

    def test_a_snapshot_whose_file_was_swapped_is_refused_before_the_provider_is_called(self):
        self.record_commands("echo 1 > a", "true")
        digest = hashlib.sha1(b"blob 2\x001\n").hexdigest()
        kept = Path(self.tape().folder.parent, "tree/snapshots/objects", digest[:2], digest[2:])
        kept.unlink()
        kept.write_bytes(zlib.compress(b"blob 2\x007\n"))
        self.assertIn("damaged", self.tapegate("fork", "last", "--at-seq", 1, status=1).stderr)
        self.assertEqual((self.provider.requests, list(self.data.glob("forks/*"))), ([], []))

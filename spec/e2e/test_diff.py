"""`diff` of recorded runs. spec/bench/broken_step.py does the same with the real agents."""

from support import Case, Model, Say, Shell, Tool
from support.small_runs import SmallRuns

TOKEN = "ghp_" + "x7Kq2mPz9LwR4vNc8BdT1yHs6FgJ3aEu5XoZ"
NOISE = "date -u +%FT%T.%NZ; mktemp -u"


class Comparing(SmallRuns, Case):
    def setUp(self):
        super().setUp()
        self.start_with({"kept": "one\n"})

    def run_of(self, *steps):
        self.git("checkout", ".")
        self.git("clean", "--force")
        return self.record_steps(*steps)

    def differences(self, *runs, status=3):
        return self.tapegate("diff", *runs, "--json", status=status).json["differences"]

    def test_noise_is_left_out_and_a_doubtful_difference_and_all_after_it_are_kept(self):
        def run(limit, lines):
            self.write("limit", f"timeout: {limit}\n")
            self.write("lines", lines)
            return self.run_of(NOISE, "cat ../limit", "cat ../lines")

        first = run("500ms", "a\nb\nc\n")
        self.assertEqual(self.differences(first, run("500ms", "a\nb\nc\n"), status=0), [])
        doubtful, certain = self.differences(first, run("900ms", "a\nB\nc\n"))
        self.assertEqual([doubtful[key] for key in ("seq", "kind", "doubtful")], [3, "tool", True])
        self.assertEqual([certain.get(key) for key in ("seq", "command", "doubtful")], [4, "cat ../lines", None])
        self.assertEqual(certain["changes"][0]["hunks"][0]["lines"], [" a", "-b", "+B", " c"])

    def test_an_extra_step_is_one_difference_and_files_come_last(self):
        writes = f"printf 'two\\033[2J {TOKEN}\\n' > kept; touch new"
        first, second = self.run_of("echo a", "echo b", "echo c"), self.run_of("echo a", writes, "echo b", "echo c")
        self.assertEqual(
            [(each["kind"], each.get("only_in"), each.get("file")) for each in self.differences(first, second)],
            [("step", 1, None), ("tree", None, "kept"), ("tree", 1, "new")],
        )
        printed = self.tapegate("diff", first, second, status=3).stdout
        self.assertIn(f"Step 2 of {second}: the other run has no such step", printed)
        self.assertNotRegex(printed, f"\x1b|{TOKEN}")

    def test_a_changed_call_beside_extra_steps_is_paired_with_the_one_that_runs_the_same_program(self):
        def told(*runs):
            return [(each["kind"], each.get("command")) for each in self.differences(*runs)]

        short, long = self.run_of("echo a", "printf 1"), self.run_of("echo a", "ls", "printf 2", "true")
        for runs, command in (((short, long), "printf 1"), ((long, short), "printf 2")):
            self.assertEqual(told(*runs), [("step", "ls"), ("call", command), ("tool", command), ("step", "true")])

    def test_a_changed_edit_after_an_extra_one_is_paired_with_the_edit_of_the_same_file(self):
        def edit(file, text):
            return [Tool("Edit", {"file_path": file, "old_string": "one", "new_string": text})]

        runs = self.run_of(edit("kept", "two")), self.run_of(edit("other", "two"), edit("kept", "three"))
        (changed,) = (each for each in self.differences(*runs) if each["kind"] == "call")
        self.assertEqual([change["hunks"][0]["lines"] for change in changed["changes"]], [["-two", "+three"]])

    def test_the_call_that_a_difference_names_is_one_that_differs(self):
        def named(first, second):
            calls = (list(map(Shell, each)) for each in (first, second))
            return self.differences(*map(self.run_of, calls))[0]["command"]

        self.assertEqual(named(["true", "printf 1"], ["ls", "true", "printf 2"]), "printf 1")
        self.assertEqual(named(["true"], ["ls", "true"]), "ls")

    def test_parts_of_answers_are_compared_with_their_own_kind(self):
        def changes(first, second):
            told = self.differences(self.run_of(first), self.run_of(second))[0]
            return [(change["pointer"], change["hunks"][0]["lines"]) for change in told["changes"]]

        one, two, said = Shell("true 1"), Shell("true 2"), Say("I will look.")
        lines = ["-true 1", "+true 2"]
        self.assertEqual(
            changes([one], [said, two]), [("/parts/0", ["+I will look."]), ("/parts/0/input/command", lines)]
        )
        self.assertEqual(
            changes([said, one], [two]), [("/parts/0", ["-I will look."]), ("/parts/1/input/command", lines)]
        )
        self.assertEqual(changes([one, two], [two]), [("/parts/0", ["-true 1"])])
        self.assertEqual(changes([one, one], [one, two]), [("/parts/1/input/command", lines)])
        self.assertEqual(
            changes([Tool("Read", {"path": "a"}), one], [two]),
            [("/parts/0", ['-Read {"path":"a"}']), ("/parts/1/input/command", lines)],
        )

    def test_a_file_whose_lines_cannot_show_it_says_how_it_differs(self):
        def run(script):
            self.write("script", script)
            return self.run_of("sh ../script")

        first, second = run("printf '\\377a' > binary"), run("printf '\\377b' > binary; chmod +x kept")
        self.assertEqual(
            [each["detail"] for each in self.differences(first, second)],
            [f"the file {name} differs in its mode, or in bytes that are not shown" for name in ("binary", "kept")],
        )

    def test_a_fork_is_compared_from_where_it_began(self):
        parent = self.run_of(NOISE, "echo $$ > /dev/null", "echo recorded")
        self.provider.answer = Model([None, None, Shell("echo forked")])
        (fork,) = self.tapegate("fork", parent, "--at-seq", 2, "--json").json["forks"]
        report = self.tapegate("diff", parent, fork["run"], "--json", status=3).json
        self.assertEqual(report["fork"], {"side": 1, "from": 3})
        self.assertEqual([(each["seq"], each["kind"]) for each in report["differences"]], [(3, "call"), (4, "tool")])

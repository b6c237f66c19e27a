from support import BIN, CLAUDE, Case, Model, Say, Shell, Terminal, Tool
from support.reruns import Reruns


class Claude(Reruns, Case):
    agent = CLAUDE
    subagent_steps = (
        Tool("Agent", {"description": "Count", "prompt": "Count the lines", "subagent_type": "general-purpose"}),
    )

    def test_tools_that_run_side_by_side_replay_whichever_ends_first(self):
        reads = [Tool("Read", {"file_path": f"{self.work}/{name}"}) for name in ("notes.txt", "test.js", "draft.txt")]
        self.record_task([[Shell("ls -la"), Shell("cat notes.txt"), *reads, Shell("git log")], Say("Read.")])
        for _ in range(2):
            plan = self.replay(status=None).json
            self.assertEqual((plan["divergence"], plan["status"]), (None, "complete"))

    def test_two_turns_at_a_terminal_replay_unattended_and_a_fork_hands_the_keyboard_back(self):
        self.make_project()
        trusted = {str(self.work): {"hasTrustDialogAccepted": True}}
        self.write("home/.claude.json", {"hasCompletedOnboarding": True, "projects": trusted})
        steps = [Shell("cat notes.txt"), Say("Two fruits."), Shell("touch made.txt"), Say("Made it."), Say("Bye now.")]
        self.provider.answer = Model(steps)
        terminal = Terminal(self, BIN, "record", "--", "claude", "--permission-mode", "default", env=CLAUDE.env())
        terminal.expect("Claude Code")
        terminal.enter("What is in the notes?")
        terminal.expect("Two fruits.")
        terminal.enter("Make a file")
        terminal.expect("Do you want to proceed?")
        terminal.enter("")
        terminal.expect("Made it.")
        terminal.enter("/exit")
        self.assertEqual(terminal.wait(), 0)
        tape = self.tape()
        self.run_name = tape.run
        self.provider.requests.clear()

        plan = self.replay(status=None).json
        self.assertEqual((plan["divergence"], plan["status"], len(plan["served"])), (None, "complete", len(tape)))
        self.assertEqual(self.provider.requests, [])

        terminal = Terminal(self, BIN, "replay", tape.run, "--at-seq", len(tape), env=CLAUDE.env())
        terminal.expect("Made it.")
        terminal.settle(2)
        terminal.enter("Thanks")
        terminal.expect("Bye now.")
        terminal.enter("/exit")
        self.assertEqual(terminal.wait(), 0)
        self.assertIn(b"Thanks", self.provider.requests[-1].body)

"""Replays and comparisons in the console."""

from support.chat import Chat, call, result

from .stage import Console


class Replays(Console):
    def test_a_divergence_a_comparison_and_the_report(self):
        self.start("off")  # the report counts every replay
        self.chat("a").work(3).grant.finish()
        self.chat("b").work(3, lambda number: f"output {number * number}").grant.finish()
        replay = self.server.replay("a.1")
        self.page.sign_in(self.server, at=f"replays/{replay.id}")
        self.page.see("0 of 3 steps")
        Chat(replay).say("Go", [call(1, "step 1")]).say([result(1, "output 9")], status=400)
        self.page.see("Diverged at step 2")
        self.assertEqual(
            (self.page.text(".removed"), self.page.text(".added"), self.page.text(".added b")),
            ("output 1", "output 9", "9"),
        )
        self.page.press("gp")
        self.page.click("Determinism report")
        self.page.see("0 of 1 strict replay reproduced")
        self.page.press("gc")
        self.page.type("input", "a.1\tb.1\n")
        self.page.see("Step 3 is the first to differ, in its request")
        self.assertEqual(self.page.text(".added"), "output 4")

    def test_the_list_of_runs_says_that_a_replay_diverged(self):
        self.start("off")
        self.chat("a").work(3).grant.finish()
        replay = self.server.replay("a.1")
        chat = Chat(replay).say("Go", [call(1, "step 1")])
        self.page.sign_in(self.server, at=f"runs?search={replay.run}")
        self.page.see(replay.run)
        self.assertIn("open", self.page.text("tbody"))
        chat.say([result(1, "output 9")], status=400)
        self.page.see("diverged")
        self.assertNotIn("open", self.page.text("tbody"))
        replay.finish()
        self.page.sign_in(self.server, at=f"runs?search={replay.run}")
        self.page.see("diverged")

"""What a replayed step costs once its plan lists 1,000 differences, against a step of a plan that lists few."""

import unittest
from pathlib import Path

from support import Reply
from support.beside_nginx import report
from test_plan_changes import step
from test_replay_api import Replays

STEPS, MEASURED, RUNS = 1400, 200, 3


class LargePlans(Replays):
    def take(self, grant, numbers, took=2):
        """Returns the server's CPU time for each step, in milliseconds."""

        def spent():
            threads = Path(f"/proc/{self.server.process.pid}/task").glob("*/schedstat")
            return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6

        before = spent()
        for number in numbers:
            grant.call(step(number, took)).expect(200)
        return (spent() - before) / len(numbers)

    def test_late_against_early(self):
        tape = self.recorded(lambda grant: self.take(grant, range(STEPS), took=1), Reply({}))
        early, late = [], []
        for _ in range(RUNS):
            replay = self.server.replay(tape.run)
            self.take(replay, range(1))  # which reads the tape
            early.append(self.take(replay, range(1, MEASURED)))
            self.take(replay, range(MEASURED, STEPS - MEASURED))
            late.append(self.take(replay, range(STEPS - MEASURED, STEPS)))
            self.assertEqual(len(self.assertComplete(replay)["forgiven"]), 1000)
        print(f"\n{'ms of CPU':40}{'early':>10}{'late':>10}")
        report("a replayed step", early, late)


if __name__ == "__main__":
    unittest.main(warnings="ignore")

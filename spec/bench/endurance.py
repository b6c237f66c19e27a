"""200 random kills under load, and a ten-minute soak. Run as root, to count the gateway's descriptors."""

import unittest

from support.load import Loaded

KILLS, PERIODS, SECONDS = 200, 20, 30


class Endurance(Loaded):
    def test_kills(self):
        steps, gaps = self.kill_at_random(KILLS)
        print(f"\n{KILLS} kills: {steps} steps, {gaps} gaps, {self.calls_heard()} answers heard, every tape sealed")

    def test_soak(self):
        rows = [(*self.soak(SECONDS), self.descriptors()) for _ in range(PERIODS)]
        calls, memory, descriptors = zip(*rows)
        print(f"\nsoak of {PERIODS * SECONDS} s: {sum(calls)} calls answered, each a step or a gap")
        print(f"MB each {SECONDS} s:", *(f"{each / 2**20:.1f}" for each in memory))
        print("descriptors:", *descriptors)
        half = PERIODS // 2
        self.assertLess(max(memory[half:]), 1.15 * max(memory[:half]))
        self.assertLessEqual(max(descriptors[half:]), max(descriptors[:half]) + 4)


if __name__ == "__main__":
    unittest.main(warnings="ignore")

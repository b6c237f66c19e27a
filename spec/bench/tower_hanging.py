"""Whether model calls slow down while Tower hangs with 200 decisions outstanding."""

import statistics
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from support import Case, Tower, question, wait_until
from support.tower import hang

OUTSTANDING, RUNS, CALLS = 200, 5, 300


def seconds(grant):
    start = time.perf_counter()
    grant.ask().expect(200)
    return time.perf_counter() - start


class TowerHanging(Case):
    def test_beside_an_idle_gateway(self):
        tower = Tower(self)
        tower.fault = hang
        env = tower.env(TAPEGATE_GOVERNANCE_TIMEOUT="30s")
        idle, burdened = (self.serve(env=env, data=self.dir / name) for name in ("idle", "burdened"))
        askers = ThreadPoolExecutor(OUTSTANDING)
        asked = [askers.submit(burdened.api, "POST", "/api/decisions", question()) for _ in range(OUTSTANDING)]
        wait_until(lambda: len(tower.requests) >= OUTSTANDING, "Tower to hold every question")
        ratios = []
        for _ in range(RUNS):
            grants = [idle.grant(), burdened.grant()]
            times = zip(*([seconds(grant) for grant in grants] for _ in range(CALLS)))
            without, with_them = map(statistics.median, times)
            ratios.append(with_them / without)
        self.assertFalse(any(each.done() for each in asked))
        burdened.kill()
        each = " ".join(f"{ratio:.2f}" for ratio in ratios)
        print(
            f"\ncall time with {OUTSTANDING} decisions hanging, against none: {statistics.median(ratios):.2f} ({each})"
        )


if __name__ == "__main__":
    unittest.main(warnings="ignore")

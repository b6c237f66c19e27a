"""What a call costs in a fleet, beside a single node. The workload is ../shared/tools/overhead.py's."""

import contextlib
import functools
import statistics
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import free_port, wait_until
from support.beside_nginx import RUNS, BesideNginx, listens, report
from support.fleet import Fleet
from support.stores import Postgres

GRANTS = 400
UNHURRIED = 0.015  # seconds between calls, by when the last one is on its tape


def cpu_ms(*pids):
    """Of those processes and their children."""
    total = 0
    for pid in pids:
        for task in Path(f"/proc/{pid}/task").glob("*"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
                total += int((task / "schedstat").read_text().split()[0]) / 1e6
                total += cpu_ms(*(task / "children").read_text().split())
    return total


class InFleet(BesideNginx):
    def setUp(self):
        super().setUp()
        upstream, postgres = free_port(), Postgres(durable=True)
        self.addCleanup(postgres.close)
        direct, flags = f"http://127.0.0.1:{upstream}", ["--upstream", f"anthropic=http://127.0.0.1:{upstream}"]
        self.spawn(sys.executable, self.workload.__file__, "--upstream", upstream)
        single = self.serve(*flags)
        behind, _ = self.nginx(single.url.rpartition(":")[2])
        self.env |= (database := postgres.new_database())
        fleet = Fleet(self, 3, flags, {}).start()
        self.addCleanup(fleet.close)
        wait_until(lambda: listens(direct), "the provider")

        def sql(query):
            return float(postgres.query(database["TAPEGATE_DATABASE"], query))

        def spent():
            nodes = cpu_ms(*(node.process.pid for node in fleet.nodes))
            return nodes, cpu_ms(postgres.process.pid), sql("SELECT pg_current_wal_lsn() - '0/0'") / 1000

        def added(server, url):
            grant = server.grant()
            proxy = {"it": (url + "/model/anthropic", grant.token, single.process.pid)}
            before, whole = spent(), self.workload.measure(direct, proxy)["it"]
            index = server.api("POST", f"/api/runs/{grant.run}/finish").expect(200).json
            self.assertEqual((index["entries"], index["gaps"]), (6 * self.workload.CALLS, []))
            return *whole[:3], *((after - was) / index["entries"] for after, was in zip(spent(), before, strict=True))

        # The same settings of nginx as the single node has, so that the ratio shows only what the fleet costs.
        spread, _ = self.nginx([node.url.rpartition(":")[2] for node in fleet.nodes])
        self.single, self.fleet, self.added, self.behind, self.spread = single, fleet, added, behind, spread

    def compare(self, name, single_url, fleet_url):
        runs = [(self.added(self.single, single_url), self.added(self.fleet, fleet_url)) for _ in range(RUNS)]
        theirs, ours = zip(*runs, strict=True)
        print(f"\n{'':40}{'single':>10}{'fleet':>10}")
        for column, what in enumerate(("p50", "p99")):
            report(f"added {what}, ms, {name}", *([run[column] for run in runs] for runs in (theirs, ours)))
        return theirs, ours

    def test_one_node(self):
        self.compare("one node", self.single.url, self.fleet.nodes[0].url)

    def test_three_nodes(self):
        alone_behind, spread = self.compare("nginx, three nodes", self.behind, self.spread)
        report("nodes' CPU per call, ms", [run[2] for run in alone_behind], [run[3] for run in spread])
        for column, name in ((4, "PostgreSQL's CPU per call, ms"), (5, "its log per call, kB")):
            print(f"{name:50}{statistics.median(run[column] for run in spread):10.2f}")

    def test_three_nodes_unhurried(self):
        """No call shares the cores with the recording of the one before, so only the call's own path is left."""
        self.workload.converse = functools.partial(self.workload.converse, pause=UNHURRIED)
        self.compare("three nodes, unhurried", self.behind, self.spread)

    def test_grants(self):
        began = time.monotonic()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda _: self.fleet.grant(), range(GRANTS)))
        print(f"{'grants made a second, by 16 clients':50}{GRANTS / (time.monotonic() - began):10.0f}")


if __name__ == "__main__":
    unittest.main(warnings="ignore")

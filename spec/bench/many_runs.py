"""Whether finished runs cost memory, or slow the list of runs."""

import contextlib
import sqlite3
import statistics
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from support import Case, Reply
from support.beside_nginx import RUNS, report


def milliseconds(action):
    def once():
        start = time.perf_counter()
        action()
        return 1e3 * (time.perf_counter() - start)

    return statistics.median(once() for _ in range(9))


class ManyRuns(Case):
    def finish_runs(self, server, count):
        def run(_):
            grant = server.grant()
            grant.ask().expect(200)
            server.api("DELETE", f"/api/grants/{grant.id}").expect(204)
            self.provider.requests.clear()

        self.provider.answer = Reply({})
        list(ThreadPoolExecutor(4).map(run, range(count)))
        return server.process.memory() / 2**20

    def test_memory(self):
        server = self.serve()
        early, late = self.finish_runs(server, 1000), self.finish_runs(server, 9000)
        self.assertIn("tapegate_finished_runs_total 10000", server.api("GET", "/metrics").text)
        report("MB after 1,000 runs, after 10,000", [early], [late])

    def with_runs(self, count):
        """Listing reads only the database, so one real run's row is copied."""
        server = self.serve(data=self.dir / str(count))
        self.finish_runs(server, 1)
        with contextlib.closing(sqlite3.connect(server.data / "tapegate.db")) as db, db:
            rows = db.execute("SELECT * FROM runs")
            row = dict(zip((column[0] for column in rows.description), rows.fetchone()))
            copies = (row | {"name": f"copy.{n}", "started_at": row["started_at"] - n} for n in range(1, count))
            db.executemany(f"INSERT INTO runs VALUES ({','.join(':' + name for name in row)})", copies)
        return server

    def test_listing(self):
        servers = self.with_runs(1000), self.with_runs(100_000)
        for name, action in {
            "ls": lambda server: server.tapegate("ls"),
            "first page": lambda server: server.api("GET", "/api/runs").expect(200),
        }.items():
            times = [[milliseconds(lambda s=server, act=action: act(s)) for server in servers] for _ in range(RUNS)]
            report(f"{name}, ms: 1,000 runs, 100,000", *zip(*times))


if __name__ == "__main__":
    unittest.main(warnings="ignore")

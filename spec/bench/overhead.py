"""What recording adds to a call, beside nginx. The workload is ../shared/tools/overhead.py's."""

import http.client
import statistics
import sys
import time
import unittest
import urllib.parse

from support import free_port, wait_until
from support.beside_nginx import RUNS, BesideNginx, listens, report


def first_bytes(url, key, bodies):
    """Milliseconds from sending each request to the first byte of its answer's body."""
    parts = urllib.parse.urlsplit(url)
    link = http.client.HTTPConnection(parts.netloc)
    for body in bodies:
        start = time.perf_counter()
        link.request("POST", parts.path + "/v1/messages", body, {"content-type": "application/json", "x-api-key": key})
        answer = link.getresponse()
        answer.read(1)
        yield (time.perf_counter() - start) * 1e3
        assert b"message_stop" in answer.read()
        time.sleep(0.003)


class Overhead(BesideNginx):
    def added_first_byte(self, direct, proxies):
        added = {name: [] for name in proxies}
        for _ in range(5):
            bodies = list(self.workload.conversation(time.time_ns()))
            floor = list(first_bytes(direct, "-", bodies))
            for name, (url, key, _) in proxies.items():
                added[name] += [a - b for a, b in zip(first_bytes(url, key, bodies), floor)]
        return {name: statistics.median(times) for name, times in added.items()}

    def test_beside_nginx(self):
        upstream = free_port()
        direct = f"http://127.0.0.1:{upstream}"
        self.spawn(sys.executable, self.workload.__file__, "--upstream", upstream)
        plain, nginx = self.nginx(upstream)
        server = self.serve("--upstream", f"anthropic={direct}")
        wait_until(lambda: listens(direct), "the provider")
        idle, runs = server.process.memory() / 2**20, []
        for _ in range(RUNS):
            grant = server.grant()
            proxies = {"nginx": (plain, "-", nginx.pid), "tapegate": (grant.url, grant.token, server.process.pid)}
            whole, first = self.workload.measure(direct, proxies), self.added_first_byte(direct, proxies)
            runs.append({name: (*whole[name], first[name]) for name in proxies})
            index = server.api("POST", f"/api/runs/{grant.run}/finish").expect(200).json
            self.assertEqual((index["entries"], index["gaps"]), (11 * self.workload.CALLS, []))

        print(f"\n{'':40}{'nginx':>10}{'tapegate':>10}")
        names = ("added p50, ms", "added p99, ms", "CPU per call, ms", "memory, MB", "added time to first byte, ms")
        for column, name in enumerate(names):
            report(name, *([run[proxy][column] for run in runs] for proxy in ("nginx", "tapegate")))
        print(f"{'idle memory, MB':50}{idle:10.1f}")


if __name__ == "__main__":
    unittest.main(warnings="ignore")

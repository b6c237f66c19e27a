"""Open streams and saturation beside nginx, the time to start, and `verify` beside sha256sum."""

import contextlib
import hashlib
import json
import os
import re
import resource
import statistics
import subprocess
import threading
import time
import unittest

from support import BIN, Reply, Stream, needs_program, sse, web
from support.beside_nginx import RUNS, BesideNginx, report

STREAMS, SECONDS, BARE_STEPS = 2000, 2, 500

# Each connection's requests go round the runs, and each adds a message that no earlier request had.
WRK = """local file = io.open("{body}")
local before, after = file:read("*a"):match("^(.*)@@(.*)$")
local keys, count = {{ {keys} }}, 0
function request()
  count = count + 1
  local headers = {{ ["x-api-key"] = keys[count % #keys + 1], ["content-type"] = "application/json" }}
  return wrk.format("POST", nil, headers, before .. count .. after)
end
"""


class Capacity(BesideNginx):
    def setUp(self):
        super().setUp()
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        self.bodies = list(self.workload.conversation(1))

    def memory_with_streams(self, url, keys, pid):
        release = threading.Event()
        self.provider.answer = lambda _: Stream(sse("a") if n == 0 else release.wait() and b"" for n in range(2))
        with contextlib.ExitStack() as streams:
            streams.callback(release.set)
            for number in range(STREAMS):
                headers = {"x-api-key": keys[number % len(keys)]}
                answer = streams.enter_context(web.begin("POST", url + "/v1/messages", self.bodies[0], headers))
                self.assertEqual((answer.status, answer.readline()), (200, b"data: a\n"))
                self.provider.requests.clear()
            return self.workload.rss_mb(pid)

    def test_open_streams(self):
        theirs, ours = [], []
        for _ in range(RUNS):
            url, nginx = self.nginx(self.provider.port)
            theirs.append(self.memory_with_streams(url, ["-"], nginx.pid))
            nginx.kill()
            server = self.serve()
            grants = [server.grant() for _ in range(20)]
            ours.append(self.memory_with_streams(grants[0].url, [each.token for each in grants], server.process.pid))
            server.stop()
        report(f"MB with {STREAMS} open streams", theirs, ours)

    def calls_per_second(self, url, keys):
        body = json.loads(self.bodies[0])
        body["messages"].append({"role": "user", "content": "@@"})
        script = self.write("wrk.lua", WRK.format(body=self.write("body", body), keys=",".join(map(json.dumps, keys))))
        output = (
            self.spawn(needs_program("wrk"), "-t1", "-c16", f"-d{SECONDS}", "-s", script, url + "/v1/messages")
            .wait()
            .stdout
        )
        self.assertNotRegex(output, "Non-2xx|Socket errors")
        return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])

    def bare_step_ms(self, folder):
        """The CPU time of what the tape's format demands for a request that extends no other, and of nothing else: its
        hash, a new file that holds it, and that file's hash."""
        folder.mkdir()
        names, body = [os.fsencode(folder / f"{n:05}.json") for n in range(BARE_STEPS)], self.bodies[0]
        start = time.thread_time()
        for name in names:
            hashlib.sha256(body).digest()
            file = os.open(name, os.O_WRONLY | os.O_CREAT)
            os.write(file, body)
            os.close(file)
            hashlib.sha256(body).digest()
        return 1e3 * (time.thread_time() - start) / BARE_STEPS

    def test_saturation(self):
        direct, provider = self.nginx(1, "default_type application/json; return 200 '{}';")
        plain, nginx = self.nginx(direct.rpartition(":")[2])

        def plain_ms():
            wrk = resource.getrusage(resource.RUSAGE_CHILDREN)
            return 1e3 * (wrk.ru_utime + wrk.ru_stime) + sum(
                self.workload.cpu_ms(each.pid) for each in (provider, nginx)
            )

        # A small queue, so that the rate is one that recording keeps up with.
        server, theirs, ours = self.serve("--upstream", f"anthropic={direct}", "--recording-queue", "16MiB"), [], []
        plain_calls, bare_steps = [], []
        for run in range(RUNS):
            grants, before = [server.grant() for _ in range(8)], plain_ms()
            theirs.append(self.calls_per_second(plain, ["-"]))
            plain_calls.append((plain_ms() - before) / (theirs[-1] * SECONDS))
            bare_steps.append(self.bare_step_ms(self.data / "tapes" / f"bare-{run}"))
            ours.append(self.calls_per_second(grants[0].url, [grant.token for grant in grants]))
            for grant in grants:
                self.assertEqual(server.api("POST", f"/api/runs/{grant.run}/finish").expect(200).json["gaps"], [])
        report("calls per second at saturation", theirs, ours)
        report("CPU, ms: all of a plain call; a bare step", plain_calls, bare_steps)
        cores = len(os.sched_getaffinity(0))
        bounds = [min(rate, 1e3 * cores / (call + step)) for rate, call, step in zip(theirs, plain_calls, bare_steps)]
        report("the most that nginx plus a bare step gives", theirs, bounds)

    def test_start(self):
        server, times = self.serve(), []
        grant, self.provider.answer = server.grant(), Reply({})
        for _ in range(RUNS):
            server.stop()
            start = time.perf_counter()
            server.launch()
            while len(times) < len(server.processes) - 1:
                with contextlib.suppress(ConnectionRefusedError):
                    grant.ask().expect(200)
                    times.append(1e3 * (time.perf_counter() - start))
                time.sleep(0.001)
        print(f"{'start to first answer, ms':50}{statistics.median(times):10.1f}")

    def test_verify(self):
        grant, self.provider.answer = self.serve().grant(), Stream([self.workload.answer()])
        for seed in range(15):
            for body in self.workload.conversation(seed):
                grant.call(body).expect(200)
        grant.server.api("POST", f"/api/runs/{grant.run}/finish").expect(200)
        files = sorted(self.data.glob("tapes/*/tape/*"))
        megabytes = sum(file.stat().st_size for file in files) / 2**20

        def rate(*command):
            start = time.perf_counter()
            subprocess.run(command, env=self.environment(), check=True, capture_output=True)
            return megabytes / (time.perf_counter() - start)

        rates = [(rate("sha256sum", *files), rate(BIN, "verify", grant.run)) for _ in range(RUNS)]
        report("MB/s: sha256sum, verify", *zip(*rates))


if __name__ == "__main__":
    unittest.main(warnings="ignore")

"""What recording adds to a call, beside nginx as a plain proxy. The workload is ../shared/tools/overhead.py's."""

import importlib.util
import statistics
import sys
import unittest

from support import Case, connect, free_port, needs_program, needs_shared, wait_until

RUNS = 5

NGINX = """daemon off; worker_processes 1; pid {dir}/nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
  access_log off; client_max_body_size 64m; client_body_buffer_size 1m; client_body_temp_path {dir}/body;
  proxy_temp_path {dir}/proxy; fastcgi_temp_path {dir}/f; uwsgi_temp_path {dir}/u; scgi_temp_path {dir}/s;
  upstream provider {{ server 127.0.0.1:{upstream}; keepalive 16; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{ proxy_pass http://provider; proxy_http_version 1.1;
                  proxy_set_header Connection ""; proxy_buffering off; }}
  }}
}}
"""


def listens(url):
    try:
        connect(url).close()
    except ConnectionError:
        return False
    return True


class Overhead(Case):
    def test_beside_nginx(self):
        tool = needs_shared("tools/overhead.py")
        spec = importlib.util.spec_from_file_location("workload", tool)
        spec.loader.exec_module(workload := importlib.util.module_from_spec(spec))
        upstream, port = free_port(), free_port()
        direct, plain = (f"http://127.0.0.1:{each}" for each in (upstream, port))
        self.spawn(sys.executable, tool, "--upstream", upstream)
        config = self.write("nginx.conf", NGINX.format(dir=self.dir, upstream=upstream, port=port))
        nginx = self.spawn(needs_program("nginx"), "-e", "stderr", "-c", config)
        server = self.serve("--upstream", f"anthropic={direct}")
        wait_until(lambda: listens(direct) and listens(plain), "the provider and nginx")
        idle, runs = server.process.memory() / 2**20, []
        for _ in range(RUNS):
            grant = server.grant()
            proxies = {"nginx": (plain, "-", nginx.pid), "tapegate": (grant.url, grant.token, server.process.pid)}
            runs.append(workload.measure(direct, proxies))
            index = server.api("POST", f"/api/runs/{grant.run}/finish").expect(200).json
            self.assertEqual((index["entries"], index["gaps"]), (6 * workload.CALLS, []))

        print(f"\n{'median of ' + str(RUNS) + ' runs':22}{'nginx':>10}{'tapegate':>10}{'ratio':>8}  each run's ratio")
        for column, name in enumerate(("added p50, ms", "added p99, ms", "CPU per call, ms", "memory, MB")):
            theirs, ours = ([run[proxy][column] for run in runs] for proxy in ("nginx", "tapegate"))
            ratios = [a / b for a, b in zip(ours, theirs)]
            each = " ".join(f"{ratio:.2f}" for ratio in ratios)
            medians = (
                f"{statistics.median(theirs):10.3f}{statistics.median(ours):10.3f}{statistics.median(ratios):8.2f}"
            )
            print(f"{name:22}{medians}  {each}")
        print(f"{'idle memory, MB':32}{idle:10.1f}")


if __name__ == "__main__":
    unittest.main(warnings="ignore")

"""The base of the benchmarks that run the gateway beside nginx as a plain proxy."""

import importlib.util
import statistics

from .case import Case
from .machine import free_port, needs_program, needs_shared
from .server import wait_until
from .web import connect

RUNS = 5

NGINX = """daemon off; worker_processes 1; pid {dir}/nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
  access_log off; client_max_body_size 64m; client_body_buffer_size 1m; client_body_temp_path {dir}/body;
  proxy_temp_path {dir}/proxy; fastcgi_temp_path {dir}/f; uwsgi_temp_path {dir}/u; scgi_temp_path {dir}/s;
  upstream provider {{ server 127.0.0.1:{upstream}; keepalive 16; }}
  server {{ listen 127.0.0.1:{port}; location / {{ {location} }} }}
}}
"""
PROXY = 'proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;'


def listens(url):
    try:
        connect(url).close()
    except ConnectionError:
        return False
    return True


def report(name, theirs, ours):
    """The medians, the median ratio, and each run's."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    medians = f"{statistics.median(theirs):10.3f}{statistics.median(ours):10.3f}{statistics.median(ratios):8.2f}x"
    print(f"{name:40}{medians}  ({' '.join(f'{ratio:.2f}' for ratio in ratios)})")


class BesideNginx(Case):
    def setUp(self):
        super().setUp()
        spec = importlib.util.spec_from_file_location("workload", needs_shared("tools/overhead.py"))
        self.workload = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.workload)

    def nginx(self, upstream, location=PROXY):
        """Its URL and process."""
        port = free_port()
        text = NGINX.format(dir=self.folder(f"nginx{port}"), upstream=upstream, port=port, location=location)
        process = self.spawn(needs_program("nginx"), "-e", "stderr", "-c", self.write(f"nginx{port}.conf", text))
        wait_until(lambda: listens(f"http://127.0.0.1:{port}"), "nginx")
        return f"http://127.0.0.1:{port}", process

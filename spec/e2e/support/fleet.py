"""Several nodes behind round-robin nginx, which a test uses as it would one server."""

import atexit
import functools
import signal

from .beside_nginx import listens
from .case import Case
from .machine import free_port, needs_program
from .server import Server, wait_until
from .stores import Postgres

BALANCER = """daemon off; master_process off; pid {dir}/nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  access_log off; client_max_body_size 0; client_body_temp_path {dir}/body; proxy_temp_path {dir}/proxy;
  fastcgi_temp_path {dir}/f; uwsgi_temp_path {dir}/u; scgi_temp_path {dir}/s;
  proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off; proxy_set_header Host $http_host;
  upstream model {{ {models} }}
  upstream admin {{ {admins} }}
  server {{ listen {url}; location / {{ proxy_pass http://model; }} }}
  server {{ listen {admin_url}; location / {{ proxy_pass http://admin; }} }}
}}
"""


@functools.cache
def postgres():
    server = Postgres()
    atexit.register(server.close)
    return server


class Fleet(Server):
    """Each node has a data folder of its own."""

    def __init__(self, case, count, args, env, **popen):
        super().__init__(case, args, env, case.data)
        self.nodes = [
            Server(case, args, env, case.dir / f"node{free_port()}", token=self.token, **popen) for _ in range(count)
        ]

        def servers(urls):
            return " ".join(f"server {url.partition('//')[2]} max_fails=0;" for url in urls)

        folder = case.folder(f"nginx{free_port()}")
        text = BALANCER.format(
            dir=folder,
            models=servers(node.url for node in self.nodes),
            admins=servers(node.admin_url for node in self.nodes),
            url=self.url.partition("//")[2],
            admin_url=self.admin_url.partition("//")[2],
        )
        case.spawn(needs_program("nginx"), "-e", "stderr", "-c", case.write(folder / "nginx.conf", text))
        wait_until(lambda: listens(self.admin_url), "nginx")

    @property
    def log(self):
        return "".join(node.log for node in self.nodes)

    def start(self):
        for node in self.nodes:
            node.args, node.env = self.args, {"HANGAR_GATEWAY_URL": self.url} | self.env
            node.launch()
        wait_until(lambda: all(node.is_listening() for node in self.nodes), "the nodes to listen")
        return self

    def stop(self):
        for node in self.nodes:
            node.process.signal(signal.SIGTERM)
        for node in self.nodes:
            node.process.wait()

    def kill(self):
        for node in self.nodes:
            node.kill()

    def close(self):
        for node in self.nodes:
            node.close()


class OnPostgres(Case):
    """Name it after a Case's other bases, and that case's tests run on PostgreSQL."""

    def setUp(self):
        super().setUp()
        self.postgres = postgres()
        self.env |= self.new_database()

    def new_database(self):
        return self.postgres.new_database()

    def sql(self, query):
        return self.postgres.query(self.env["TAPEGATE_DATABASE"], query)

    def tape(self, run=None, data=None):
        self.tapegate("verify", run or "last")  # which leaves a copy in the data folder
        return super().tape(run)


class Migrated:
    """Name it before OnPostgres or OnFleet. Each test gets a copy of a database with the tables and a token."""

    _template = None

    def new_database(self):
        if not Migrated._template:
            env = self.postgres.new_database()
            token = self.tapegate("token", "add", "admin0", "--role", "admin", env=env).stdout.strip()
            Migrated._template = env["TAPEGATE_DATABASE"].rpartition("/")[2], token
        name, token = Migrated._template
        self.unused_token = token
        return self.postgres.new_database(name)


class OnFleet(OnPostgres):
    """The same, where every server is a fleet."""

    NODES = 2

    def serve(self, *args, env=None, **popen):
        fleet = Fleet(self, self.NODES, args, env or {}, **popen).start()
        self.addCleanup(fleet.close)
        return fleet

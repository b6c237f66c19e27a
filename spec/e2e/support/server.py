"""`tapegate serve` as a platform sees it: the admin API, grants and their calls."""

import contextlib
import signal
import time

from . import web
from .dialects import DIALECTS
from .machine import BIN, free_port

_new_store = {}  # what the first `token add` in a new data folder left there


def wait_until(condition, what="the condition", timeout=web.PATIENCE, pause=0.02):
    """Returns the first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return result


class Server:
    def __init__(self, case, args, env, data, token=None, **popen):
        self.case, self.args, self.env, self.data, self._popen = case, list(args), env, data, popen
        self.url, self.admin_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.processes, self.program = [], BIN
        self.token = token or self._first_token()

    @property
    def process(self):
        return self.processes[-1]

    @property
    def log(self):
        """Of every start."""
        return "".join(process.stdout + process.stderr for process in self.processes)

    def launch(self):
        """On the same ports as before, with today's `program`, `args` and `env`."""
        listen = ["--listen", self.url.partition("//")[2], "--admin-listen", self.admin_url.partition("//")[2]]
        command = [self.program, "serve", *listen, *self.args]
        self.processes.append(self.case.spawn(*command, env={"TAPEGATE_DATA": self.data} | self.env, **self._popen))

    def start(self):
        self.launch()
        wait_until(self.is_listening, "the server to listen")
        return self

    def stop(self):
        """SIGTERM; it must end cleanly."""
        self.process.signal(signal.SIGTERM)
        self.process.wait()

    def kill(self):
        self.process.kill()

    def restart(self, kill=False):
        self.kill() if kill else self.stop()
        return self.start()

    def close(self):
        if self.process.status is None:
            self.stop()
        assert self.process.status in (0, -signal.SIGKILL), f"the server died: {self.process}"

    def _first_token(self):
        """Most tests need a new store with an admin's token. A copy of the first saves a start of the program."""
        if token := self.case.unused_token:
            self.case.unused_token = None
            return token
        settings = {name for name in self.case.env if name.startswith("TAPEGATE_")} - {"TAPEGATE_DATA"}
        is_plain = not settings and self.data == self.case.data and not self.data.exists()
        if is_plain and _new_store:
            self.data.mkdir(_new_store["mode"], parents=True)
            for name, (mode, content) in _new_store["files"].items():
                (self.data / name).touch(mode)
                (self.data / name).write_bytes(content)
            return _new_store["token"]
        token = self.add_token(f"admin{self.admin_url.rpartition(':')[2]}", "admin")
        if is_plain:
            files = {file.name: (file.stat().st_mode, file.read_bytes()) for file in self.data.iterdir()}
            _new_store.update(token=token, mode=self.data.stat().st_mode, files=files)
        return token

    def add_token(self, name, role, *flags):
        added = self.case.tapegate("token", "add", name, "--role", role, *flags, env={"TAPEGATE_DATA": self.data})
        return added.stdout.strip()

    def api(self, method, path, body=None, token=None):
        return web.fetch(method, self.admin_url + path, body, {"authorization": f"Bearer {token or self.token}"})

    def wait_until_removed(self, run):
        """A run's own route answers 404 once its removal has begun. It leaves the list last, after its files."""
        wait_until(
            lambda: all(each["run"] != run for each in self.api("GET", "/api/runs").expect(200).json["runs"]),
            f"{run} to be removed",
        )
        self.api("GET", f"/api/runs/{run}").expect(404)

    def tapegate(self, *args, token=None, **options):
        """A command that talks to this server."""
        env = {"TAPEGATE_DATA": self.data, "TAPEGATE_ADMIN_URL": self.admin_url, "TAPEGATE_TOKEN": token or self.token}
        return self.case.tapegate(*args, env=env, **options)

    def grant(self, provider="anthropic", **fields):
        """With `harness=…`, `provider` only says how to call."""
        body = fields if "harness" in fields else {"provider": provider} | fields
        return Grant(self, provider, self.api("POST", "/api/grants", body).expect(201).json)

    def replay(self, run, provider="anthropic", mode="replay-strict", **fields):
        body = {"run": run, "mode": mode} | fields
        return Grant(self, provider, self.api("POST", "/api/replays", body).expect(201).json)

    def finish(self, run):
        self.api("POST", f"/api/runs/{run}/finish", {}).expect(200)
        return self.case.tape(run, self.data)

    def is_listening(self):
        assert self.process.status is None, f"the server did not start: {self.process}"
        with contextlib.suppress(ConnectionError), web.connect(self.url), web.connect(self.admin_url):
            return True
        return False


class Grant:
    """A grant or a replay. `path` is what follows /model/{provider}; by default the provider's usual call."""

    def __init__(self, server, provider, fields):
        self.server, self.provider = server, provider
        self.id, self.token, self.run, self.env = (fields[name] for name in ("id", "token", "run", "env"))
        self.dialect = next((d for d in DIALECTS.values() if d.provider == provider), DIALECTS["chat"])

    @property
    def url(self):
        return f"{self.server.url}/model/{self.provider}"

    def call(self, body, path=None, headers=None, method="POST"):
        return web.fetch(method, *self._request(body, path, headers))

    def begin(self, body, path=None, headers=None):
        """Like `call`, with the answer's body still to be read. Closing the answer hangs up."""
        return web.begin("POST", *self._request(body, path, headers))

    def ask(self, prompt="Hello", stream=False, dialect=None):
        dialect = dialect or self.dialect
        return self.call(dialect.request(prompt, stream), dialect.path(stream))

    def finish(self):
        """Ends the run, and returns its Tape."""
        return self.server.finish(self.run)

    def _request(self, body, path, headers):
        return self.url + (path or self.dialect.path(False)), body, self.dialect.auth(self.token) | (headers or {})

"""A real PostgreSQL and a real S3 server, each on loopback with a folder of its own."""

import base64
import contextlib
import hashlib
import hmac
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from .machine import CACHE, PATH, free_port, missing
from .process import Process
from .server import wait_until
from .tape import Tape
from .web import fetch

PASSWORD, S3_KEY_ID, S3_KEY = "made-up-Pg4vN8cXq2Ws", "made-up-key-id", "made-up-S3r7Kd1mZy5Ht"


def _scram_secret(password, rounds):
    """A password as PostgreSQL stores it (RFC 5803). A client hashes `rounds` times for each connection."""
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, rounds)
    client, server = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    parts = (base64.b64encode(part).decode() for part in (salt, hashlib.sha256(client).digest(), server))
    return "SCRAM-SHA-256${}:{}${}:{}".format(rounds, *parts)


class Postgres:
    def __init__(self, durable=False):
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or missing("PostgreSQL")
        self.bin, self.port, self._numbers = versions[-1].parent, free_port(), itertools.count()
        self.dir = Path(tempfile.mkdtemp(prefix="tapegate-postgres-", dir="/var/tmp"))
        self._settings = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories="]
        self._settings += ["max_connections=200", f"fsync={durable}"]
        self._as = ["setpriv", "--pdeathsig", "QUIT"]
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self._as += ["--reuid=65534", "--regid=65534", "--clear-groups"]
            os.chown(self.dir, 65534, 65534)
        # Under ASan, the usual 4,096 rounds cost more than the rest of a connection.
        (self.dir / "password").write_text(PASSWORD if durable else _scram_secret(PASSWORD, rounds=2))
        options = ["-N", "-U", "tapegate", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale"]
        self._spawn("initdb", *options, "data").wait()
        self.start()

    def start(self):
        self.process = self._spawn("postgres", "-D", "data", *(f"--{setting}" for setting in self._settings))
        wait_until(lambda: self._psql("postgres", "SELECT 1").returncode == 0, "PostgreSQL")

    def stop(self, crash=False):
        self.process.signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait(None)

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.dir)

    def new_database(self, template="template0"):
        """The variables that lead to it. It sorts text unlike SQLite, as most real ones do."""
        name = f"fleet{next(self._numbers)}"
        how = f"STRATEGY FILE_COPY TEMPLATE {template} LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
        self.query("postgres", f"CREATE DATABASE {name} {how}")
        return {"TAPEGATE_DATABASE": f"postgresql://tapegate@127.0.0.1:{self.port}/{name}", "PGPASSWORD": PASSWORD}

    def query(self, database, sql):
        done = self._psql(database.rpartition("/")[2], sql)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _psql(self, database, sql):
        command = [self.bin / "psql", "-XAtc", sql, f"postgresql://tapegate@127.0.0.1:{self.port}/{database}"]
        return subprocess.run(command, env={"PGPASSWORD": PASSWORD}, capture_output=True, text=True, check=False)

    def _spawn(self, program, *args):
        return Process([*self._as, self.bin / program, *args], {"PATH": PATH}, self.dir, self.dir)


class Bucket:
    """SeaweedFS, or outside CI small_s3.py if that is absent.

    Writing takes the key; reading takes none, so the tests share no signing code with the gateway.
    """

    def __init__(self, case):
        self.case, self.url = case, f"http://127.0.0.1:{free_port()}"
        self.env = {
            "TAPEGATE_OUTBOX": "s3://tapes/team a",
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": S3_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": S3_KEY,
        }
        if (CACHE / "bin/weed").exists():
            self._start_seaweed(case, CACHE / "bin/weed")
        elif os.environ.get("CI"):
            missing("SeaweedFS, from conda-forge")
        else:
            self._start_small(case)

    def _start_small(self, case):
        if case.spawn("/usr/bin/python3", "-c", "import botocore").wait(None).status:
            missing("SeaweedFS, from conda-forge, or python3-botocore")
        program, port = Path(__file__).with_name("small_s3.py"), self.url.rpartition(":")[2]
        self._command = ["/usr/bin/python3", "-B", program, port, case.folder("small-s3"), S3_KEY_ID, S3_KEY]
        self.start()

    def _start_seaweed(self, case, weed):
        credentials = [{"accessKey": S3_KEY_ID, "secretKey": S3_KEY}]
        identities = [
            {"name": "tapegate", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"]},
            {"name": "anonymous", "actions": ["Read", "List"]},
        ]
        folder = case.folder("seaweed")
        ports = [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
        ports += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
        ports += [f"-s3.port={self.url.rpartition(':')[2]}", "-s3.port.iceberg=0"]
        self._command = [weed, "server", "-s3", "-ip=127.0.0.1", f"-dir={folder}", *ports, "-master.peers=none"]
        self._command += [f"-s3.config={case.write('s3.json', {'identities': identities})}", "-volume.max=100"]
        self._command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
        self._command += ["-master.volumeSizeLimitMB=64", "-volume.preStopSeconds=0", "-volume.minFreeSpace=0"]
        self.start()
        signed = ["curl", "-fsS", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{S3_KEY_ID}:{S3_KEY}", "-X", "PUT"]
        wait_until(lambda: case.spawn(*signed, f"{self.url}/tapes").wait(None).status == 0, "a bucket")

    def start(self):
        self.process = self.case.spawn(*self._command)
        wait_until(self._answers, "the S3 server")

    def stop(self):
        self.process.signal(signal.SIGTERM)
        self.process.wait(None)

    def keys(self):
        found = []
        while True:
            after = found[-1].replace(" ", "%20") if found else ""
            listing = fetch("GET", f"{self.url}/tapes?list-type=2&start-after={after}").expect(200)
            if not (page := [key.text for key in ElementTree.fromstring(listing.body).iterfind(".//{*}Key")]):
                return found
            found += page

    def tapes(self, *runs):
        """Waits for each run's index, and downloads its tape."""

        def listed():
            return {key.split("/")[-3] for key in self.keys() if key.endswith("/index.json")} >= set(runs)

        wait_until(listed, "the tapes in the bucket")
        for key in self.keys():  # noqa: SIM118 - again, since a listing misses what arrives behind it
            if key.split("/")[-3] in runs:
                body = fetch("GET", f"{self.url}/tapes/{key.replace(' ', '%20')}").expect(200).body
                self.case.write("bucket/" + "/".join(key.split("/")[-3:]), body)
        return [Tape(self.case.dir / "bucket" / run / "tape") for run in runs]

    def _answers(self):
        assert self.process.status is None, f"the S3 server did not start: {self.process}"
        with contextlib.suppress(ConnectionError):
            return fetch("GET", self.url + "/healthz").status == 200
        return False

"""The tarball and the npm package of build/dist, as an ordinary user runs them on a minimal Debian.

scripts/check-release makes that Debian, and names its folder in TAPEGATE_DEBIAN. Nothing of the build is in it. The
servers that tapegate calls run outside it, on the loopback that the two share.
"""

import json
import os
import re
import shutil
import ssl
import unittest
from pathlib import Path

from support import BIN, KEYS, ROOT, Case, Model, Say
from support.npm import assert_one_ctrl_c_arrives_once, install_with_npm
from support.stores import S3_KEY, Bucket, Postgres

DEBIAN, DIST = Path(os.environ["TAPEGATE_DEBIAN"]), ROOT / "build/dist"
ENTER = ROOT / "scripts/lib/debian-root"
UNPACKED = Path("/opt/un packed")
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|resolv|nss_\w+)\.so\.\d")


def outside(path):
    return DEBIAN / Path(path).relative_to("/")


def setUpModule():
    shutil.rmtree(outside(UNPACKED), ignore_errors=True)
    shutil.unpack_archive(*DIST.glob("*.tar.gz"), outside(UNPACKED))


class InDebian(Case):
    """Each start of tapegate is of the tarball's, inside. `dir` has the same path on both sides."""

    def setUp(self):
        super().setUp()
        shutil.move(self.dir, outside(self.dir))
        self.dir.symlink_to(outside(self.dir))
        self.addClassCleanup(self.dir.unlink)
        self.owner = outside("/home/user").stat().st_uid
        for folder in (self.dir, self.home, self.work, self.folder("data")):
            os.chown(folder, self.owner, self.owner)
        self.tree = UNPACKED / next(outside(UNPACKED).iterdir()).name
        self.program = self.tree / "bin/tapegate"
        self.env["PATH"] += ":/usr/sbin"

    def inside(self, *command, env=None, tracer=()):
        """A tracer runs as root, since tapegate lets no other user look into it."""
        variables = [f"{name}={value}" for name, value in self.environment(env).items()]
        return [ENTER, "admin" if tracer else "run", DEBIAN, "env", "-C", self.work, *variables, *tracer, *command]

    def spawn(self, program, *args, env=None, tracer=(), **options):
        if program != BIN:
            return super().spawn(program, *args, env=env, **options)
        return super().spawn(*self.inside(self.program, *args, env=env, tracer=tracer), **options)

    def serve(self, *args, **options):
        server = super().serve(*args, **options)
        self.addCleanup(server.kill)  # a signal to stop would reach only debian-root
        return server

    def traced(self, *args, **options):
        """Runs a command, and returns it with each path that its own threads named, and whether that was there."""
        log = self.dir / "trace"
        tracer = ["strace", "-fqq", "-b", "execve", "-u", "user", "-e", "trace=%file", "-o", log]
        done = self.tapegate(*args, tracer=tracer, **options)
        calls = re.findall(r'(?m)^\d+ +\w+\((?:\w+, )?"(/[^"]*)"(.*)', log.read_text(errors="replace"))
        self.assertIn(str(self.program), [path for path, _ in calls])
        return done, {(os.path.normpath(path), " = -1 " not in rest) for path, rest in calls}

    def assertKeepsToItsPlaces(self, paths):
        """No path is one that another ordinary user could make, such as a folder of the machine that built it."""
        places = ("/etc", "/usr", "/lib", "/lib64", "/bin", "/proc", "/sys", "/dev", "/run", "/var/run", "/nix")
        # The last is where every Kerberos, Debian's too, keeps a user's tickets.
        places += (UNPACKED, self.dir, "/home/user", f"/tmp/krb5cc_{self.owner}")
        strays = {path for path, _ in paths if not any(Path(path).is_relative_to(place) for place in places)}
        strays -= {str(folder) for folder in (*self.dir.parents, *UNPACKED.parents)}
        self.assertEqual({path for path in strays if Path(path).parent != Path("/")}, set())


class Bare(InDebian):
    def certificate(self):
        """For 127.0.0.1, with its key."""
        pem, key = self.dir / "server.crt", self.dir / "server.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        names = ["-subj", "/CN=release", "-addext", "subjectAltName=IP:127.0.0.1"]
        self.spawn(*command, *names, "-out", pem, "-keyout", key).wait()
        return pem, key

    def https_provider(self):
        """Returns its certificate, which nothing trusts yet."""
        pem, key = self.certificate()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem, key)
        self.provider = self.listen(Model([Say("Hello there.")]), tls=context)
        self.env["HANGAR_MODEL_GATEWAY_UPSTREAMS"] = json.dumps(dict.fromkeys(KEYS, self.provider.url))
        return pem

    def trust_as_debian_does(self, pem):
        installed = Path(shutil.copy(pem, outside("/usr/local/share/ca-certificates")))
        self.addCleanup(installed.unlink)
        self.spawn(ENTER, "admin", DEBIAN, "update-ca-certificates").wait()

    def assertTrustsOnlyAfter(self, trust):
        pem = self.https_provider()
        self.assertIn("certificate", self.serve(data=self.dir / "before").grant().ask().expect(502).text)
        self.assertEqual(self.provider.requests, [])
        trust(pem)
        grant = self.serve().grant()
        self.assertIn("Hello there.", grant.ask(stream=True).expect(200).text)
        self.assertVerifies(grant.finish())

    def test_the_demo_is_isolated(self):
        shown = self.tapegate("demo").stdout
        self.assertRegex(shown, r"(?s)no divergence.*fails after step 2's tool call.*live from request 2")
        self.assertNotIn("--no-isolation", shown)

    def test_https_with_debians_roots(self):
        self.assertTrustsOnlyAfter(self.trust_as_debian_does)

    def test_https_with_only_red_hats_bundle(self):
        certs, aside, pki = outside("/etc/ssl/certs"), outside("/etc/ssl/aside"), outside("/etc/pki")
        certs.rename(aside)
        self.addCleanup(aside.rename, certs)
        certs.symlink_to("../pki/tls/certs")
        self.addCleanup(certs.unlink)
        self.addCleanup(shutil.rmtree, pki)
        public = (aside / "ca-certificates.crt").read_text()
        bundle = self.write(pki / "tls/certs/ca-bundle.crt", public)
        self.assertTrustsOnlyAfter(lambda pem: bundle.write_text(public + pem.read_text()))

    def test_a_tape_reaches_s3(self):
        bucket = Bucket(self)
        grant = self.serve(env=bucket.env).grant()
        grant.ask().expect(200)
        (tape,) = bucket.tapes(grant.finish().run)
        self.assertEqual(len(tape), 1)
        self.assertVerifies(tape)

    def test_a_fleet_on_postgres_with_verify_full(self):
        postgres = Postgres()
        self.addCleanup(postgres.close)
        pem, key = self.certificate()
        for file in (pem, key):
            shutil.chown(shutil.copy(file, postgres.dir / "data"), postgres.dir.stat().st_uid)
        postgres.query("postgres", "ALTER SYSTEM SET ssl = on")
        postgres.stop()
        postgres.start()
        self.env |= postgres.new_database()
        self.env["TAPEGATE_DATABASE"] += "?sslmode=verify-full"
        self.assertIn("certificate verify failed", self.tapegate("token", "ls", status=1).stderr)
        self.trust_as_debian_does(pem)

        first, second = (self.serve(data=self.dir / name) for name in ("first", "second"))
        grant = first.grant()
        grant.ask().expect(200)
        first.api("POST", f"/api/runs/{grant.run}/finish", {}).expect(200)
        self.assertIn("Hello there.", second.api("GET", f"/api/runs/{grant.run}/steps/1").expect(200).text)

        # libpq reads a file of services, and asks Kerberos for a ticket.
        self.write("home/.pg_service.conf", "")
        self.assertKeepsToItsPlaces(self.traced("token", "ls")[1])
        self.assertKeepsToItsPlaces(self.traced("token", "ls", env={"PGSERVICE": "none"}, status=1)[1])

    def test_https_reads_no_stray_file(self):
        self.trust_as_debian_does(self.https_provider())
        done, paths = self.traced("doctor", "--json", env={"TMPDIR": self.work}, status=None)
        self.assertIn(("anthropic upstream", "ok"), [(one["check"], one["status"]) for one in done.json["checks"]])
        self.assertIn(("/proc/nowhere/ssl/openssl.cnf", False), paths)
        self.assertKeepsToItsPlaces(paths)

    def test_a_credential_command_inherits_no_descriptor(self):
        # Debian 11's glibc cannot close them all at once.
        self.write("key", {"Version": 1, "AccessKeyId": "made-up-id", "SecretAccessKey": S3_KEY})
        self.write("home/.aws/config", "[default]\ncredential_process = ls /proc/self/fd >open; cat ../key\n")
        upstreams = {"HANGAR_MODEL_GATEWAY_UPSTREAMS": json.dumps(dict.fromkeys([*KEYS, "bedrock"], self.provider.url))}
        leaky = ["sh", "-c", 'exec "$@" 7</dev/null', "sh", self.program]
        self.assertIn("credential_process", self.spawn(*self.inside(*leaky, "doctor", env=upstreams)).wait(None).stdout)
        self.assertEqual((self.work / "open").read_text().split(), ["0", "1", "2", "3"])  # ls opens the last itself

    def test_it_loads_only_glibc_from_the_system(self):
        loaded = self.spawn(*self.inside("ldd", self.program)).wait().stdout
        found = dict(re.findall(r"(\S+) => (.*)", loaded))
        carried = {name for name, path in found.items() if path.startswith(str(self.tree))}
        self.assertEqual(carried, {file.name for file in outside(self.tree / "lib/tapegate").iterdir()})
        self.assertEqual([name for name in found.keys() - carried if not GLIBC.fullmatch(name)], [])

    def test_specs_ask_for_busted(self):
        self.tapegate("rules", "new", "ticket", "--site-rules", "site")
        self.assertIn("lua-busted", self.tapegate("rules", "test", "--site-rules", "site", status=1).stderr)

    def test_the_npm_package(self):
        self.program = install_with_npm(self, *DIST.glob("*.tgz"), self.dir / "npm prefix")
        installed = self.dir / "npm prefix/lib/node_modules/tapegate"
        self.spawn("diff", "-r", "-x", "launcher", "-x", "package.json", outside(self.tree), installed).wait()
        assert_one_ctrl_c_arrives_once(self, *self.inside(self.program))
        self.test_the_demo_is_isolated()


class WithBusted(InDebian):
    def test_a_new_rules_specs_pass(self):
        self.tapegate("rules", "new", "ticket", "--site-rules", "site")
        done, paths = self.traced("rules", "test", "--site-rules", "site", env={"TMPDIR": self.work})
        self.assertIn("2 successes / 0 failures / 0 errors", done.stdout)
        self.assertKeepsToItsPlaces(paths)


if __name__ == "__main__":
    unittest.main()

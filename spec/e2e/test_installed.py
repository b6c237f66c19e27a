"""What differs once tapegate is installed: a service's own user, and systems other than the one that built it."""

import os
import re
import shutil
import ssl
import unittest
from pathlib import Path

from support import BIN, ROOT, Case, Reply, needs_program
from support.source import copy_source
from support.stores import Postgres

AGENT = ["python3", ROOT / "spec/e2e/programs/small_agent.py", "Go"]
SERVICE = {"user": 65534, "group": 65534, "extra_groups": []}


class Installed(Case):
    def install(self):
        """The program below a prefix that every user can read."""
        self.dir.chmod(0o755)
        for part in ("lua", "conf"):
            shutil.copytree(ROOT / part, self.dir / "prefix/share/tapegate" / part)
        return Path(shutil.copy(BIN, self.folder("prefix/bin") / "tapegate"))

    def certificate(self, name):
        pem, key = self.dir / f"{name}.pem", self.dir / f"{name}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        self.spawn(*command, *names, "-out", pem, "-keyout", key).wait()
        return pem, key

    def with_bwrap(self, script):
        """The variables under which a script stands in for bubblewrap."""
        self.write("stand-in/bwrap", f"#!/bin/sh\n{script}\n").chmod(0o755)
        return {"PATH": f"{self.dir}/stand-in:{self.env['PATH']}"}

    def check(self, name, *wrapper, env):
        """What `doctor` says of one thing."""
        checks = self.spawn(*wrapper, BIN, "doctor", "--json", env=env).wait(None).json["checks"]
        return next(check for check in checks if check["check"] == name)


@unittest.skipUnless(os.geteuid() == 0, "needs root, or ids in /etc/subuid, to act as two users")
class AsAService(Installed):
    def setUp(self):
        super().setUp()
        self.program, self.rules = self.install(), self.folder("rules")
        self.data.mkdir(0o700)
        for folder in (self.data, self.dir / "reports"):
            os.chown(folder, 65534, 65534)
        self.env["TAPEGATE_SITE_RULES"] = self.rules

    def root(self, *args, status=0):
        return self.spawn(self.program, *args).wait(status)

    def service(self, *args, status=0):
        return self.spawn(self.program, *args, **SERVICE).wait(status)

    def assertOwnedByTheService(self, folder):
        self.assertEqual([path for path in [folder, *folder.rglob("*")] if path.stat().st_uid != 65534], [])

    def test_a_new_rule_can_be_read_or_is_refused(self):
        self.assertIn("Permission denied", self.service("rules", "new", "ticket", status=1).stderr)
        self.assertEqual(list(self.rules.iterdir()), [])
        os.chown(self.rules, 0, 65534)
        self.rules.chmod(0o750)
        self.root("rules", "new", "ticket")
        self.assertIn("ticket", self.service("rules", "ls").stdout)
        self.assertEqual((self.rules / "normalize/ticket.lua").stat().st_mode & 0o777, 0o640)

    def test_a_closed_data_folder_is_not_called_empty(self):
        self.service("token", "add", "me", "--role", "admin")
        stranger = {**SERVICE, "user": 65533, "group": 65533}
        self.dir.joinpath("reports").chmod(0o777)  # for a sanitizer's report
        migrate = "migrate --database postgresql://127.0.0.1:1/none"
        for command in ("ls", "show last", "verify last", "token ls", "seal-key", "backup copy", migrate):
            with self.subTest(command):
                done = self.spawn(self.program, *command.split(), **stranger).wait(1)
                self.assertIn(f"cannot enter the data folder {self.data}", done.stdout + done.stderr)
                self.assertNotIn("no runs", done.stderr)

    def test_the_unit_makes_the_folder_of_the_example_socket(self):
        example = re.search(r"(?m)^#listen_socket: /run/(.+)/", (ROOT / "conf/tapegate.yaml").read_text())[1]
        self.assertIn(f"RuntimeDirectory={example}", (ROOT / "conf/tapegate.service").read_text().splitlines())

    def test_what_root_makes_of_the_data_folder_is_the_services(self):
        self.root("token", "add", "me", "--role", "admin")
        rotated = self.root("seal-key", "--rotate")
        self.assertIn("running as nobody", rotated.stderr)
        self.tapegate("record", "--data", other := self.dir / "other", "--provider", "anthropic", "--", *AGENT)
        self.tapegate("export", "last", "--data", other, "-o", tar := self.dir / "run.tar")
        self.spawn("sh", "-c", 'cat "$0" | "$1" import -', tar, self.program).wait()
        self.assertOwnedByTheService(self.data)
        self.root("backup", copy := self.folder("backups") / "monday")
        self.assertOwnedByTheService(copy)
        self.assertEqual(self.service("seal-key", "--data", copy).stdout, rotated.stdout)

        self.assertIn("Permission denied", self.service("backup", copy.with_name("tuesday"), status=1).stderr)
        (self.data / "roots.key").touch(0o600)
        self.assertIn("roots.key", self.root("backup", copy.with_name("tuesday"), status=1).stderr)
        copy.parent.chmod(0o700)
        self.assertIn("cannot enter", self.root("backup", copy.with_name("tuesday"), status=2).stderr)
        self.assertEqual(list(copy.parent.iterdir()), [copy])


class OnOtherSystems(Installed):
    def test_an_old_bubblewrap_isolates_and_the_carried_libraries_are_inside(self):
        program = self.install()
        self.write("prefix/lib/tapegate/libcarried.so", "")
        refuse = 'case " $* " in *" --perms "*) echo "bwrap: Unknown option --perms" >&2; exit 1 ;; esac'
        env = self.with_bwrap(f'{refuse}\nexec {needs_program("bwrap")} "$@"')
        self.tapegate("record", "--provider", "anthropic", "--", *AGENT)
        look = "touch /tmp/a /var/tmp/a && ls /run/tapegate/bin/../lib/tapegate"
        replayed = self.spawn(program, "replay", "last", "--", "sh", "-c", look, env=env).wait(None)
        self.assertIn("libcarried.so", replayed.stdout, replayed)

    def test_doctor_gives_the_cure_for_apparmor(self):
        for said in ("setting up uid map: Permission denied", "loopback: Failed RTM_NEWADDR: Operation not permitted"):
            remedy = self.check("isolation", env=self.with_bwrap(f"echo 'bwrap: {said}' >&2; exit 1"))["remedy"]
            self.assertIn("apparmor_parser -r", remedy)
            self.assertIn("userns,", Path(remedy.split("'")[1]).read_text())
        self.assertNotIn("AppArmor", self.check("isolation", env=self.with_bwrap("exit 1"))["remedy"])

    def test_roots_are_found_as_debian_and_red_hat_keep_them(self):
        pem, key = self.certificate("provider")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem, key)
        url = self.listen(Reply({}), tls=context).url
        upstreams = self.env["HANGAR_MODEL_GATEWAY_UPSTREAMS"].replace(self.provider.url, url)
        hashed = self.spawn("openssl", "x509", "-hash", "-noout", "-in", pem).wait().stdout.strip()
        places = {f"ssl/certs/{hashed}.0": True, "pki/tls/certs/ca-bundle.crt": True, "elsewhere.crt": False}
        for number, (place, trusted) in enumerate(places.items()):
            self.write(f"etc{number}/{place}", pem.read_text())
            shutil.copy("/etc/ld.so.cache", self.dir / f"etc{number}")
            system = [needs_program("bwrap"), "--dev-bind", "/", "/", "--bind", self.dir / f"etc{number}", "/etc"]
            said = self.check("anthropic upstream", *system, env={"HANGAR_MODEL_GATEWAY_UPSTREAMS": upstreams})
            self.assertEqual(said["status"] == "ok", trusted, said)

    def test_specs_find_the_systems_busted_whatever_luas_own_paths_are(self):
        self.tapegate("rules", "new", "ticket", "--site-rules", site := self.dir / "site")
        self.write("work/say.lua", "error('this is not the module that busted needs')")
        env = {"LUA_PATH": "/nowhere/?.lua;./?.lua", "LUA_CPATH": "/nowhere/?.so"}
        self.assertIn("2 successes", self.tapegate("rules", "test", "--site-rules", site, env=env).stdout)

    def test_verify_full_trusts_ca_file_and_checks_the_name(self):
        postgres = Postgres()
        self.addCleanup(postgres.close)
        (pem, key), (other, _) = self.certificate("database"), self.certificate("other")
        for file, name in ((pem, "server.crt"), (key, "server.key")):
            shutil.chown(shutil.copy(file, postgres.dir / "data" / name), postgres.dir.stat().st_uid)
        postgres.query("postgres", "ALTER SYSTEM SET ssl = on")
        postgres.stop()
        postgres.start()
        env = postgres.new_database()
        url = env.pop("TAPEGATE_DATABASE") + "?sslmode=verify-full"

        def connect(url, *flags, status):
            return self.tapegate("token", "ls", "--database", url, *flags, env=env, status=status).stderr

        connect(url, "--ca-file", pem, status=0)
        self.assertIn("certificate verify failed", connect(url, status=1))
        self.assertIn("certificate verify failed", connect(f"{url}&sslrootcert={other}", "--ca-file", pem, status=1))
        self.assertIn("does not match", connect(url.replace("127.0.0.1", "localhost"), "--ca-file", pem, status=1))
        self.assertIn("root.crt", connect(url.replace("verify-full", "verify-ca"), "--ca-file", pem, status=1))

    def test_a_source_archive_is_copied_without_its_build(self):
        for name in ("scripts/build", "build/tapegate", "build/h2o/LICENSE", "spec/__pycache__/a.pyc"):
            self.write(f"archive/{name}", "")
        copy_source(self, self.dir / "archive", copy := self.dir / "copy")
        files = {str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file()}
        self.assertEqual(files, {"scripts/build", "build/h2o/LICENSE"})

"""Settings, logs, TLS, proxies and stopping."""

import contextlib
import fcntl
import json
import os
import signal
import ssl
import threading

from support import DIALECTS, Case, Reply, Tower, fetch, paused, question, wait_until

GET_FLAGS, SET_FLAGS, TOP_FOLDER = 0x80086601, 0x40086602, 0x20000  # of linux/fs.h


def is_spread(folder, ask=False):
    """Whether it has the attribute of `chattr +T`, which with `ask` it is first given if its file system has that."""
    fd, flags = os.open(folder, os.O_RDONLY), bytearray(4)
    with contextlib.suppress(OSError):
        fcntl.ioctl(fd, GET_FLAGS, flags)
        if ask:
            fcntl.ioctl(fd, SET_FLAGS, (int.from_bytes(flags, "little") | TOP_FOLDER).to_bytes(4, "little"))
            fcntl.ioctl(fd, GET_FLAGS, flags)
    os.close(fd)
    return bool(int.from_bytes(flags, "little") & TOP_FOLDER)


class Serving(Case):
    def certificate(self, name, host="127.0.0.1"):
        files = [self.dir / f"{name}.pem", self.dir / f"{name}.key"]
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        self.spawn(
            *command,
            "-subj",
            f"/CN={name}",
            "-addext",
            f"subjectAltName=IP:{host}",
            "-out",
            files[0],
            "-keyout",
            files[1],
        ).wait()
        return files

    def secure_provider(self, files):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*files)
        return self.listen(Reply({}), tls=context)

    def test_a_bad_setting_stops_start_up_and_is_named(self):
        cases = [
            (["--listen", "nowhere"], {}, "listen"),
            ([], {"HANGAR_MODEL_TAPE_DAYS": "soon"}, "HANGAR_MODEL_TAPE_DAYS"),
            ([], {"HANGAR_MODEL_GATEWAY_UPSTREAMS": '{"anthropic": "ftp://a"}'}, "HANGAR_MODEL_GATEWAY_UPSTREAMS"),
            ([], {"HANGAR_MODEL_GATEWAY_UPSTREAMS": '{"antropic": "http://127.0.0.1:1"}'}, "antropic"),
            (["--config", self.write("a.yaml", "\ntape_dais: 3")], {}, "a.yaml:2"),
            (["--config", self.write("b.yaml", "governance:\n  mode:")], {}, "b.yaml:2: governance.mode is blank"),
            (["--tls-certificate", "none.pem", "--tls-key", "none.key"], {}, "tls"),
        ]
        for command in ("serve", "check"):
            for flags, env, named in cases:
                self.assertIn(named, self.tapegate(command, *flags, env=env, status=2).stderr)

    def test_runs_folders_are_spread_where_the_file_system_can(self):
        self.serve()
        self.assertEqual((is_spread(self.data / "tapes"), is_spread(self.data)), (is_spread(self.work, True), False))

    def test_the_log_is_json_and_connections_to_the_provider_are_kept(self):
        server = self.serve()
        grant = server.grant()
        for _ in range(3):
            grant.ask().expect(200)
        grant.finish()
        server.stop()
        self.assertEqual(len(self.provider.connections), 1)
        self.assertGreater(len([json.loads(line) for line in server.log.splitlines()]), 2)

    def test_the_providers_certificate_and_name_are_verified(self):
        good, misnamed = self.certificate("good"), self.certificate("misnamed", "127.0.0.9")
        for files, trusted, status in ((good, good, 200), (good, misnamed, 502), (misnamed, misnamed, 502)):
            provider = self.secure_provider(files)
            server = self.serve("--ca-file", trusted[0], "--upstream", f"anthropic={provider.url}")
            server.grant().ask().expect(status)
            self.assertEqual(len(provider.requests), status == 200)

    def test_towers_certificate_and_name_are_verified(self):
        good, misnamed = self.certificate("good"), self.certificate("misnamed", "127.0.0.9")
        for files, trusted, reached in ((good, good, True), (good, misnamed, False), (misnamed, misnamed, False)):
            tower = self.secure_provider(files)
            server = self.serve("--ca-file", trusted[0], env=Tower(self).env(HANGAR_GOVERNANCE_URL=tower.url))
            decision = server.api("POST", "/api/decisions", question("tool.call")).json
            self.assertEqual(decision["outcome"], "deny")
            self.assertEqual(any(asked.path == "/v1/decisions" for asked in tower.requests), reached)
            server.stop()

    def test_the_proxy_variables_are_honoured(self):
        proxy, flags = self.listen(Reply({})), ["--upstream", "anthropic=http://provider.invalid"]
        server = self.serve(*flags, "--upstream", f"openai={self.provider.url}", env={"http_proxy": proxy.url})
        server.grant().ask().expect(200)
        server.grant("openai").ask().expect(200)
        self.assertRegex(server.log, r'"setting":"upstreams".*"unused":"gemini".*"HANGAR_MODEL_GATEWAY_UPSTREAMS"')
        self.serve(*flags, env={"http_proxy": proxy.url, "no_proxy": ".invalid"}).grant().ask().expect(502)
        self.assertEqual([request.target for request in proxy.requests], ["http://provider.invalid/v1/messages"])

    def test_both_ports_take_tls_and_a_reload_renews_the_certificate(self):
        files = self.certificate("server")
        flags = [
            word
            for port in ("tls", "admin-tls")
            for word in (f"--{port}-certificate", files[0], f"--{port}-key", files[1])
        ]
        server = self.serve(*flags)
        model, admin = (url.replace("http:", "https:") for url in (server.url, server.admin_url))
        token, trust = {"authorization": f"Bearer {server.token}"}, ssl.create_default_context(cafile=files[0])
        grant = fetch("POST", admin + "/api/grants", {"provider": "anthropic"}, token, trust).expect(201).json
        self.assertEqual(grant["env"]["ANTHROPIC_BASE_URL"], model + "/model/anthropic")
        call = (
            model + "/model/anthropic/v1/messages",
            DIALECTS["messages"].request("Hi"),
            {"x-api-key": grant["token"]},
        )
        fetch("POST", *call, trust).expect(200)

        self.certificate("server")
        fetch("POST", admin + "/api/reload", {}, token, trust).expect(200)
        self.assertRaises(ssl.SSLError, fetch, "POST", *call, trust)
        fetch("POST", *call, ssl.create_default_context(cafile=files[0])).expect(200)

    def test_sigterm_lets_a_stream_end_and_writes_its_step(self):
        server, release = self.serve(), threading.Event()
        self.provider.answer = paused(release)
        with server.grant().begin({"messages": []}) as answer:
            answer.readline()
            server.process.signal(signal.SIGTERM)
            wait_until(lambda: "stopping" in server.log, "the server to begin stopping")
            release.set()
            self.assertIn(b'"n": 2', answer.read())
        server.process.wait()
        self.assertEqual(self.tape().events(), [(None, {"n": 1}), (None, {"n": 2})])

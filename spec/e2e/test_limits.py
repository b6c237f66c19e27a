"""Past each limit comes a clear refusal, while memory stays under a cap and other clients are served."""

import contextlib
import subprocess
import threading

from support import Case, Reply, Stream, call_head, connect, fetch, read_response, sse, wait_until

MB = 2**20


class Limits(Case):
    def start(self, *flags):
        self.server = self.serve_to_measure(*flags)
        self.grant, self.other = self.server.grant(), self.server.grant()
        self.provider.answer = Reply({})
        self.other.ask().expect(200)
        self.before = self.server.process.memory("VmHWM")

    def assertUnharmed(self, cap=32 * MB):
        self.other.ask().expect(200)
        self.assertLess(self.server.process.memory("VmHWM") - self.before, cap)

    def send(self, data):
        link = self.enterContext(connect(self.server.url))
        with contextlib.suppress(ConnectionError):
            link.sendall(data)
        return link

    def begin_upload(self):
        link = self.send(call_head(self.other.token, "content-length: 2", "expect: 100-continue"))
        self.assertIn(b" 100 ", link.recv(100))
        return link

    def assertCompletes(self, upload):
        upload.sendall(b"{}")
        read_response(upload).expect(200)

    def hold_streams(self, count, body=b"{}"):
        release = threading.Event()
        self.addCleanup(release.set)
        self.provider.answer = lambda _: Stream(sse("a") if n == 0 else release.wait() and b"" for n in range(2))
        for _ in range(count):
            self.enterContext(self.grant.begin(body)).readline()
        self.provider.answer = Reply({})
        return release

    def test_a_body_is_refused_by_its_declared_size_before_it_is_sent(self):
        self.start()
        self.assertIn(
            "limits.body_bytes",
            read_response(self.send(call_head(self.grant.token, f"content-length: {1 << 40}"))).expect(413).text,
        )
        self.assertUnharmed()

    def test_a_body_over_the_limit_is_in_the_log(self):
        self.start("--max-body-bytes", "1KiB")
        self.grant.ask().expect(200)
        read_response(self.send(call_head(self.grant.token, "content-length: 2000"))).expect(413)
        for _ in range(50):
            hook = f"POST /api/decisions HTTP/1.1\r\nhost: a\r\ncontent-length: {900 * MB}\r\n\r\n"
            read_response(self.send(hook.encode())).expect(413)
        self.server.stop()
        lines = [line for line in self.server.log.splitlines() if "over the limit" in line]
        self.assertRegex(lines[0], f"limits.body_bytes.*{self.grant.run}")
        self.assertIn(len(lines), range(2, 25), "a stranger's are told, but cannot fill the log")

    def test_a_chunked_body_is_refused_as_it_passes_the_limit(self):
        self.start("--max-body-bytes", "1MiB")
        link = self.send(
            call_head(self.grant.token, "transfer-encoding: chunked") + b"%x\r\n" % (1 << 30) + bytes(2 * MB)
        )
        read_response(link).expect(413)
        self.assertUnharmed()

    def test_a_body_that_decodes_past_the_limit_is_a_gap_that_says_so(self):
        self.start("--max-body-bytes", "1MiB")
        bomb = subprocess.run("head -c 4G /dev/zero | zstd -1", shell=True, capture_output=True, check=True).stdout
        self.grant.call(bomb, headers={"content-encoding": "zstd"}).expect(200)
        (gap,) = self.grant.finish().gaps
        self.assertRegex(gap["reason"], "limit|more than|over")
        self.assertUnharmed(768 * MB)

    def test_json_of_any_depth(self):
        self.start()
        deep = b"[" * 500_000
        self.assertIn("256", self.server.api("POST", "/api/grants", deep).text)
        self.grant.call(deep).expect(200)
        self.assertEqual(len(self.grant.finish()), 1)
        self.assertUnharmed()

    def test_headers(self):
        self.start()
        for lines in (["a: " + "b" * 70_000], [f"a{n}: b" for n in range(300)]):
            self.assertIn(
                "64 KiB or 256 headers", read_response(self.send(call_head(self.grant.token, *lines))).expect(431).text
            )
        self.assertUnharmed()

    def test_one_busy_grant(self):
        self.start("--max-calls-per-run", "3")
        self.hold_streams(3)
        self.assertIn("3", self.assertProviderError(self.grant.ask(), 429, "anthropic"))
        self.assertUnharmed()

    def test_one_grants_large_calls(self):
        self.start("--max-bytes-per-run", "3MiB")
        release = self.hold_streams(3, b" " * MB)
        self.assertIn("limits.bytes_per_run", self.assertProviderError(self.grant.ask(), 429, "anthropic"))
        release.set()
        wait_until(lambda: self.grant.call(b" " * MB).status == 200, "room again")
        self.assertUnharmed(64 * MB)

    def test_connections_that_are_all_being_answered(self):
        self.start("--max-connections", "16")
        release = self.hold_streams(16)
        self.assertIn("limits.connections", self.other.ask().expect(503).text)
        release.set()
        wait_until(lambda: self.other.ask().status == 200, "room again")
        self.assertUnharmed()

    def test_idle_and_slow_connections_make_way(self):
        self.start("--max-connections", "16")
        upload = self.begin_upload()
        links = [self.send(b"POST /model" * (number % 2)) for number in range(200)]
        links[0].settimeout(15)  # sooner than it would time out by itself
        self.assertEqual(links[0].recv(1), b"")
        self.assertCompletes(upload)
        self.assertUnharmed()

    def test_a_slow_head_is_cut(self):
        self.start("--head-timeout", "100ms")
        link = self.send(b"POST /model")
        link.settimeout(15)  # sooner than the default
        read_response(link).expect(408)

    def test_a_strangers_upload_is_not_kept(self):
        self.start()
        for _ in range(40):
            self.send(call_head("hgm_" + "0" * 40, f"content-length: {60 * MB}") + bytes(4 * MB))
        fetch("GET", self.server.url + "/healthz").expect(200)
        self.assertUnharmed()

    def test_unfinished_uploads_lose_the_largest(self):
        self.start("--max-body-bytes", "4MiB", "--max-upload-bytes", "8MiB")
        upload = self.begin_upload()
        links = [self.send(call_head(self.grant.token, f"content-length: {4 * MB}") + bytes(3 * MB)) for _ in range(40)]
        self.assertIn("unfinished uploads", read_response(links[0]).expect(503).text)
        self.assertCompletes(upload)
        self.assertUnharmed()

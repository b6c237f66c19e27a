"""A scripted HTTP server on loopback, which keeps what it was sent and misbehaves on demand."""

import contextlib
import functools
import http.client
import json
import select
import socket
import socketserver
import ssl
import threading
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field

from .web import PATIENCE, as_bytes


def sse(data, event=None, newline="\n"):
    """One server-sent event."""
    name = f"event: {event}{newline}" if event else ""
    return f"{name}data: ".encode() + as_bytes(data) + 2 * newline.encode()


def _head(status, headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value is not None)
    return f"HTTP/1.1 {status} Scripted\r\n{lines}\r\n".encode()


@dataclass
class Reply:
    """A whole answer: bytes, text or a JSON value."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def send(self, link):
        body = as_bytes(self.body)
        headers = {"content-type": "application/json", "content-length": len(body)} | self.headers
        link.sendall(_head(self.status, headers) + body)
        return True


@dataclass
class Stream:
    """A chunked answer, one write for each part. A generator can wait between parts; `cut` drops the connection."""

    parts: Iterable
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False

    def send(self, link):
        link.sendall(
            _head(self.status, {"content-type": "text/event-stream", "transfer-encoding": "chunked"} | self.headers)
        )
        for part in filter(None, map(as_bytes, self.parts)):
            link.sendall(b"%x\r\n%s\r\n" % (len(part), part))
        if not self.cut:
            link.sendall(b"0\r\n\r\n")
        return not self.cut


@dataclass
class Request:
    method: str
    target: str  # the path with its query
    headers: http.client.HTTPMessage
    body: bytes = field(repr=False)
    socket: socket.socket  # the same object for the requests of one connection

    @property
    def path(self):
        return self.target.partition("?")[0]

    @functools.cached_property
    def json(self):
        return json.loads(self.body)

    def wait_for_hangup(self):
        """Whether the caller closed the connection before our patience ran out."""
        watch = select.poll()
        watch.register(self.socket, select.POLLRDHUP)
        return bool(watch.poll(PATIENCE * 1000))


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        provider = self.server.provider
        provider.connections.append(self.connection)
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            while request := self.read_request():
                provider.requests.append(request)
                reply = provider.answer(request) if callable(provider.answer) else provider.answer
                if reply is None or not reply.send(self.connection):
                    break

    def read_request(self):
        line = self.rfile.readline().decode("latin-1").split()
        if len(line) != 3:
            return None
        headers = http.client.parse_headers(self.rfile)
        if headers.get("expect", "").lower() == "100-continue":
            self.connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        chunked = headers.get("transfer-encoding") == "chunked"
        body = b"".join(self.chunks()) if chunked else self.rfile.read(int(headers.get("content-length", 0)))
        return Request(line[0], line[1], headers, body, self.connection)

    def chunks(self):
        while size := int(self.rfile.readline().strip() or b"0", 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 4096
    closing = False

    def handle_error(self, request, client_address):
        self.provider.errors.append(traceback.format_exc())

    def serve_until_closed(self):
        """`serve_forever` would have to wake many times a second to end promptly."""
        while not self.closing:
            self.handle_request()


class Provider:
    """`answer` is a Reply, a Stream, or a function from a Request to one; it can be changed at any time.

    A function may also write to `request.socket` itself and return None, which closes the connection.
    `tls` is a server's ssl.SSLContext.
    """

    def __init__(self, answer, port=0, tls=None):
        self.answer = answer
        self.requests, self.connections, self.errors = [], [], []
        self._listener = _Listener(("127.0.0.1", port), _Connection)
        self._listener.provider = self
        if tls:
            self._listener.socket = tls.wrap_socket(
                self._listener.socket, server_side=True, do_handshake_on_connect=False
            )
        self.port = self._listener.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._accepting = threading.Thread(target=self._listener.serve_until_closed, daemon=True)
        self._accepting.start()

    def close(self):
        """Refuses new connections and drops the open ones. Raises what the script raised."""
        if not self._listener.closing:
            self._listener.closing = True
            self._listener.socket.shutdown(socket.SHUT_RDWR)  # which wakes the thread
            self._accepting.join()
        self._listener.server_close()
        for link in self.connections:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
        errors, self.errors = self.errors, []
        assert not errors, "the scripted provider failed:\n" + errors[0]

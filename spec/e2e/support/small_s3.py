"""small_s3.py PORT FOLDER KEY_ID KEY: as much of S3 as the tests use, for a machine that has no SeaweedFS.

It needs Debian's Python, since botocore judges each signature. Reading takes no key.
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

from signatures import aws

PORT, FOLDER, KEYS = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
BUCKET = "/tapes"


def stored(key):
    return FOLDER / f"object-{quote(key, safe='')}"


def listing(query):
    prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
    keys = sorted(unquote(file.name.removeprefix("object-")) for file in FOLDER.glob("object-*"))
    items = {}
    for key in keys:
        if key.startswith(prefix) and key > query.get("start-after", ""):
            if delimiter and (end := key.find(delimiter, len(prefix))) >= 0:
                items[f"<CommonPrefixes><Prefix>{escape(key[: end + 1])}</Prefix></CommonPrefixes>"] = None
            else:
                items[f"<Contents><Key>{escape(key)}</Key></Contents>"] = None
    return f"<ListBucketResult>{''.join(items)}</ListBucketResult>".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        path, _, query = self.path.partition("?")
        file = stored(unquote(path.removeprefix(f"{BUCKET}/")))
        if "authorization" in self.headers and not self.is_signed(b""):
            self.refuse(403, "SignatureDoesNotMatch")
        elif path == "/healthz":
            self.answer(200, b"")
        elif path.rstrip("/") == BUCKET:
            self.answer(200, listing(dict(parse_qsl(query))))
        elif file.exists():
            self.answer(200, file.read_bytes())
        else:
            self.refuse(404, "NoSuchKey")

    def do_PUT(self):
        length = int(self.headers["content-length"])
        body = self.rfile.read(length)
        if len(body) < length or not self.is_signed(body):
            self.refuse(403, "SignatureDoesNotMatch")
        elif not self.path.startswith(f"{BUCKET}/"):
            self.refuse(404, "NoSuchBucket")
        else:
            with NamedTemporaryFile(dir=FOLDER, delete=False) as whole:
                whole.write(body)
            Path(whole.name).replace(stored(unquote(self.path.removeprefix(f"{BUCKET}/"))))
            self.answer(200, b"")

    def is_signed(self, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = {"method": self.command, "target": self.path, "headers": headers, "body": body.decode()}
        signer = {"service": "s3", "region": "us-east-1", "keys": KEYS}
        return "authorization" in headers and aws(request | signer) == headers["authorization"]

    def refuse(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code></Error>".encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


if __name__ == "__main__":
    Server(("127.0.0.1", PORT), Handler).serve_forever()

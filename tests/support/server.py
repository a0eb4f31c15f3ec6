"""A web server on loopback that serves a directory, and misbehaves on request."""

import hashlib
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Seen:
    method: str
    path: str
    headers: dict


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        address = urlsplit(self.path)
        self.name, self.query = unquote(address.path), dict(parse_qsl(address.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(Seen(self.command, self.name, dict(self.headers)))
        faults = self.server.faults[self.name.rpartition("/")[2]]
        (faults.pop(0) if faults else self.server.routes.get(self.name, Request.serve))(self)

    do_HEAD = do_POST = do_GET

    @property
    def file(self):
        return self.server.root / self.name.lstrip("/")

    def serve(self):
        if not self.file.is_file():
            return self.reply(b"", 404)
        data = self.file.read_bytes()
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        if self.server.ranges and (wanted := self.headers.get("Range")):
            start = int(wanted.removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            return self.reply(data[start:], 206, headers)
        return self.reply(data, 200, headers)

    def reply(self, data, status=200, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`routes` answer a path. `faults` are lists by file name, each used once. Both take the `Request`."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Request)
        self.root = Path(root).absolute()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ranges = True
        self.routes, self.faults, self.seen = {}, defaultdict(list), []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def downloads(self, suffix=".rpm"):
        return [s.path.rpartition("/")[2] for s in self.seen if s.method == "GET" and s.path.endswith(suffix)]


def status(code, **headers):
    return lambda request: request.reply(b"", code, {k.replace("_", "-"): v for k, v in headers.items()})


def hang_up(request):
    request.close_connection = True


def stall(request):
    request.server.closing.wait(30)
    hang_up(request)


def half(then, **headers):
    """Announces the whole file, sends half of it, and does `then`."""

    def fault(request):
        data = request.file.read_bytes()
        request.reply(data[: len(data) // 2], 200, {"Content-Length": len(data), **headers})
        then(request)

    return fault


def corrupt(request):
    data = bytearray(request.file.read_bytes())
    data[-20] ^= 1
    request.reply(data)

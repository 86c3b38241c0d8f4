"""A backend on loopback, which keeps what it is sent, and fails as it is told to."""

import contextlib
import gzip
import json
import subprocess
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Request = namedtuple("Request", "time path headers body fault")
HANG, HANG_UP = "hang", "hang up"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        backend = self.server.backend
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fault = backend.faults.pop(0) if backend.faults else backend.standing_fault
        if callable(fault):
            fault = fault(body)
        if len(body) > backend.max_size:
            fault = (413, {}, b"")
        backend.requests.append(Request(time.monotonic(), self.path, self.headers, body, fault))
        if fault == HANG:
            backend.released.wait()
        if fault in (HANG, HANG_UP):
            return
        status, headers, reply = fault or (200, {}, b"")
        self.send_response(status)
        for header in (headers | {"Content-Length": len(reply)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class Backend:
    """A fault is HANG, HANG_UP, or a reply's status, headers and body; or a function of the
    request's body that gives one, or None."""

    def __init__(self, decoder, protocol):
        self.decoder, self.protocol = decoder, protocol
        self.requests, self.faults, self.standing_fault = [], [], None
        self.max_size = 1 << 30
        self.released = threading.Event()

    def decode(self, request):
        is_gzipped = request.headers["Content-Encoding"] == "gzip"
        body = gzip.decompress(request.body) if is_gzipped else request.body
        return json.loads(subprocess.check_output([self.decoder, self.protocol], input=body))

    def taken(self):
        return [request for request in self.requests if not request.fault]

    def profiles(self, kind):
        decoded = [profile for request in self.taken() for profile in self.decode(request)]
        return [profile for profile in decoded if profile["type"] == kind]

    def compacted(self, kind):
        """Pyroscope keeps only the first profile that has some labels and a time."""
        kept = {}
        for profile in self.profiles(kind):
            for sample in profile["samples"]:
                labels = profile["labels"] | sample["labels"]
                key = tuple(sorted(labels.items())), profile["time"] // 10**6
                first, total = kept.get(key, (profile, 0))
                kept[key] = first, total + (sample["value"] if first is profile else 0)
        return sum(total for _, total in kept.values())

    def total(self, kind):
        return sum(s["value"] for profile in self.profiles(kind) for s in profile["samples"])


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def serving(backend, tls=None):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.backend = backend
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        backend.options = ("--push", url, "--push-format", backend.protocol)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield backend
        finally:
            backend.released.set()
            server.shutdown()

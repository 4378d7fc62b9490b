"""A server on loopback with the rules, default limits and replies of Pyroscope's distributor."""

import json
import re
import ssl
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pprof_tool import Message, fields, stacks

CODES = {400: "invalid_argument", 401: "unauthenticated", 429: "resource_exhausted"}


class Refusal(Exception):
    def __init__(self, status, message="", **headers):
        self.status, self.message, self.headers = status, message, headers


@dataclass
class Received:
    labels: dict
    packed: bytes
    message: Message


def require(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            self.server.push(self.path, self.headers, body)
            self.reply(200, b"", {"Content-Type": "application/proto"})
        except Refusal as refusal:
            error = {"code": CODES.get(refusal.status, "unknown"), "message": refusal.message}
            headers = {name.replace("_", "-"): value for name, value in refusal.headers.items()}
            self.reply(refusal.status, json.dumps(error).encode(), headers)
        except TimeoutError:
            self.rfile.read(1)  # until the client gives up
            self.close_connection = True

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Pyroscope(ThreadingHTTPServer):
    """Set `before` or `after` to a function of (request number, labels) that raises a Refusal, or
    a TimeoutError for no reply; the one runs before the profile is stored, and the other after."""

    request_queue_size = 32
    max_bytes, burst_bytes, max_samples = 4 * 2**20, 2 * 2**20, 16_000
    max_age_s, max_future_s = 3600, 600
    authorization = tenant = before = after = None

    def __init__(self, folder, certificate=None, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        self.folder, self.lock = folder, threading.Lock()
        self.arrivals, self.profiles, self.repeats = [], {}, 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def push(self, path, headers, body):
        with self.lock:
            number = len(self.arrivals)
            self.arrivals.append(time.monotonic())
        require(path == "/push.v1.PusherService/Push", "not found", 404)
        require(headers["Content-Type"] == "application/proto", "unsupported", 415)
        given = headers["Authorization"]
        require(given == self.authorization, f"{given} is not valid", 401)
        require(headers["X-Scope-OrgID"] == self.tenant, "no org id", 401)

        (series,) = map(fields, fields(body)[1])
        pairs = [[b"".join(fields(label)[n]).decode() for n in (1, 2)] for label in series[1]]
        (sample,) = map(fields, series[2])
        uuid.UUID(sample[2][0].decode())
        received = Received(dict(pairs), sample[1][0], Message(sample[1][0]))
        if self.before:
            self.before(number, received.labels)
        self.check_labels(pairs)
        self.check_profile(received.message)
        with self.lock:
            # Of a series' profiles with the same time, the server keeps one.
            key = (*sorted(received.labels.items()), received.message.start_ns // 10**6)
            self.repeats += key in self.profiles
            self.profiles.setdefault(key, received)
        if self.after:
            self.after(number, received.labels)

    def check_labels(self, pairs):
        labels = dict(pairs)
        require(len(labels) == len(pairs) <= 30, "too many or duplicate label names")
        require(labels.get("__name__") and labels.get("service_name"), "missing labels")
        for name, value in pairs:
            require(re.fullmatch(r"[a-zA-Z_][\w.]{0,1023}", name), "invalid label name")
            require(len(value.encode()) <= 2048, "label value too long")

    def check_profile(self, message):
        limit = f"uncompressed profile payload size exceeds limit of {self.max_bytes} B"
        require(message.size <= self.max_bytes, limit)
        require(message.size <= self.burst_bytes, "push rate limit exceeded", 429)
        now = time.time()
        start, end = now - self.max_age_s, now + self.max_future_s
        texts = [datetime.fromtimestamp(each, timezone.utc) for each in (start, end)]
        texts = [f"{each:%F %T.%f}"[:-3] + " +0000 UTC" for each in texts]
        require(
            start < message.start_ns / 1e9 < end,
            "profile is outside of ingestion window (the ingestion window starts at "
            f"{texts[0]} and ends at {texts[1]})",
        )
        require(len(message.samples) <= self.max_samples, "exceeds the samples count limit")
        require(message.strings[0] == "", "string 0 should be empty string")
        require(all(map(all, message.ids)), "location id is 0")
        require(message.types and "-" not in "".join(message.types), "sample type contains -")

    def totals(self):
        """Each stack's weight by (profile name, service), as `go tool pprof` reads the bodies."""
        kept = list(self.profiles.values())
        paths = [self.folder / f"received-{number}.pb.gz" for number in range(len(kept))]
        for path, received in zip(paths, kept):
            path.write_bytes(received.packed)
        totals = {}
        with ThreadPoolExecutor(2) as pool:
            for received, weights in zip(kept, pool.map(stacks, paths)):
                key = received.labels["__name__"], received.labels["service_name"]
                totals.setdefault(key, Counter()).update(weights)
        return totals

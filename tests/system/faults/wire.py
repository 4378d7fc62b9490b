"""A client written from docs/protocol.md alone."""

import json
import os
import socket


def line(**request):
    return json.dumps({"version": 1, **request}).encode() + b"\n"


class Connection(socket.socket):
    def __init__(self, path):
        super().__init__(socket.AF_UNIX, socket.SOCK_STREAM)
        self.connect(str(path))
        self.settimeout(60)
        self.contents = {}  # of the files that came, by name
        self.unread = b""

    def reply(self):
        fds = []
        while b"\n" not in self.unread:
            data, more_fds, _, _ = socket.recv_fds(self, 65536, 64)
            assert data, "closed without a reply"
            self.unread += data
            fds += more_fds
        text, _, self.unread = self.unread.partition(b"\n")
        reply = json.loads(text)
        names = [file["name"] for file in reply.get("files", []) if "errno" not in file]
        for name, fd in zip(names, fds, strict=True):
            self.contents[name] = os.pread(fd, os.fstat(fd).st_size, 0)
            os.close(fd)
        assert reply["version"] == 1
        return reply

    def tell(self, data):
        """The daemon may hang up first, and its reason is then still to be read."""
        try:
            self.sendall(data)
        except (BrokenPipeError, ConnectionResetError):
            pass

    def ask(self, **request):
        self.tell(line(**request))
        return self.reply()

    def fetch(self, **request):
        """Every reply to a request."""
        replies = [self.ask(**request)]
        while replies[-1].get("more"):
            replies.append(self.ask(request="next"))
        return replies

    def is_closed(self):
        try:
            return self.recv(1) == b""
        except ConnectionResetError:
            return True

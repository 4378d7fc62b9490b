"""A FUSE mount, in a mount namespace of its own, that can be slow or stop answering. It then goes
on reading requests, which leaves their senders in a sleep that not even SIGKILL ends.

The structures are those of <linux/fuse.h>.
"""

import contextlib
import errno
import os
import select
import struct
import subprocess
import threading
from pathlib import Path
from typing import Callable

from recorder import Word

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE, FSYNC, FLUSH, INIT = 1, 2, 3, 14, 15, 18, 20, 25, 26
INTERRUPT, BATCH_FORGET = 36, 42
ROOT_NODE, KEEP_CACHE, HEADER_BYTES = 1, 2, 40
MOUNT = """mount -i -t fuse -o "fd=$1,rootmode=40000,user_id=0,group_id=0,allow_other" none "$2" &&
eval "exec $1<&-" && echo mounted && read -r _"""


class Mount:
    """Every name in it is another executable file with the same content. `on_use` is called with
    the name before each read or sync, and may take its time."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content = path, content
        self.nodes: dict[bytes, int] = {}
        self.on_use: Callable[[str], object] = lambda name: None
        self.held: list[bytes] = []
        self.answering, self.closing = True, False
        self.fd = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        path.mkdir()
        command = ["unshare", "--mount", "bash", "-c", MOUNT, "-", str(self.fd), str(path)]
        self.holder = subprocess.Popen(
            command, pass_fds=[self.fd], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.holder.stdout and self.holder.stdout.readline() == b"mounted\n"
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    @property
    def enter(self) -> list[Word]:
        """What comes before a command that is to see the mount."""
        return ["nsenter", f"--target={self.holder.pid}", "--mount"]

    def command(self, name: str, *arguments: Word) -> list[Word]:
        return [*self.enter, self.path / name, *arguments]

    def attributes(self, node: int) -> bytes:
        mode = 0o40755 if node == ROOT_NODE else 0o100755
        return struct.pack("6Q10I", node, len(self.content), *[0] * 7, mode, 1, 0, 0, 0, 4096, 0)

    def answer(self, operation: int, node: int, body: bytes) -> bytes | None:
        if operation in (READ, FSYNC):
            name = list(self.nodes)[node - ROOT_NODE - 1]
            self.on_use(name.rstrip(b"\0").decode())
        if operation == INIT:
            return struct.pack("4I2HI", 7, 22, 1 << 17, 0, 0, 0, 4096)
        if operation == LOOKUP:
            node = self.nodes.setdefault(body, ROOT_NODE + 1 + len(self.nodes))
            return struct.pack("4Q2I", node, 0, 0, 0, 0, 0) + self.attributes(node)
        if operation == GETATTR:
            return bytes(16) + self.attributes(node)
        if operation == OPEN:
            return struct.pack("Q2I", 0, KEEP_CACHE, 0)
        if operation == READ:
            _, offset, size = struct.unpack_from("2QI", body)
            return self.content[offset:][:size]
        return b"" if operation in (FLUSH, FSYNC, RELEASE) else None

    def reply(self, request: bytes) -> None:
        _, operation, unique, node = struct.unpack_from("2I2Q", request)
        if operation not in (FORGET, BATCH_FORGET, INTERRUPT):
            body = self.answer(operation, node, request[HEADER_BYTES:])
            error, body = (-errno.ENOSYS, b"") if body is None else (0, body)
            os.write(self.fd, struct.pack("IiQ", 16 + len(body), error, unique) + body)

    def serve(self) -> None:
        while not self.closing:
            if select.select([self.fd], [], [], 0.05)[0]:
                with contextlib.suppress(BlockingIOError):
                    self.held.append(os.read(self.fd, 1 << 20))
            while self.answering and self.held:
                self.reply(self.held.pop(0))

    def close(self) -> None:
        """Fails whatever still waits."""
        self.closing = True
        self.thread.join()
        os.close(self.fd)
        self.holder.communicate()

"""What the victims of drills wait on: backends and files, served by threads that are not recorded.
Any one of them can be made slow for one request."""

import contextlib
import os
import socket
import threading
import time
from pathlib import Path
from typing import Callable

from fuse import Mount

# As drill.c has them.
FILES = "index", "journal", "table"
BACKENDS = 3
PATIENCE_MS = 400


def go_first(thread: threading.Thread) -> None:
    """Ahead of whatever else the machine runs, as the victims are."""
    assert thread.native_id
    os.setpriority(os.PRIO_PROCESS, thread.native_id, -20)


class Targets:
    """`by_victim` has their names. `log` is given each fault's start, length and target."""

    def __init__(self, cleanup: contextlib.ExitStack, log: Callable[[int, int, str], None]) -> None:
        self.cleanup, self.log = cleanup, log
        self.by_victim: dict[str, list[str]] = {}
        self.delays_ms: dict[str, int] = {}

    def delay(self, target: str) -> bool:
        """Takes the time that has been ordered, and says whether there was any."""
        if ms := self.delays_ms.pop(target, 0):
            start_ns = time.time_ns()
            time.sleep(ms / 1000)
            self.log(start_ns, time.time_ns() - start_ns, target)
        return bool(ms)

    def serve(self, listener: socket.socket, target: str, drops: bool) -> None:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            while request := connection.recv(1):
                if not (self.delay(target) and drops):
                    connection.send(request)

    def add_backends(self, victim: str, drops: bool = False) -> list[int]:
        """Gives their ports. With `drops`, a slow request is never answered."""
        ports = []
        for _ in range(BACKENDS):
            listener = self.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
            ports.append(listener.getsockname()[1])
            target = f"tcp:127.0.0.1:{ports[-1]}"
            self.by_victim.setdefault(victim, []).append(target)
            thread = threading.Thread(
                target=self.serve, args=[listener, target, drops], daemon=True
            )
            thread.start()
            go_first(thread)
        return ports

    def add_files(self, victim: str, path: Path) -> Mount:
        mount = self.cleanup.enter_context(contextlib.closing(Mount(path, b"")))
        mount.on_use = lambda name: self.delay(f"file:{path / name}")
        go_first(mount.thread)
        self.by_victim[victim] = [f"file:{path / name}" for name in FILES]
        return mount

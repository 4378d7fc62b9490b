"""The Go server of tests/programs/runtimes/quotes.go, built without symbols."""

import hashlib
import http.client
import subprocess
from pathlib import Path
from typing import Sequence
from urllib.parse import urlencode

from binaries import compile_to
from conda import conda_program
from paths import CACHE, ROOT, locked
from recorder import PATIENCE_S, Cgroup, Word

SOURCE = ROOT / "tests/programs/runtimes/quotes.go"


def quotes_program(version: str, mode: str = "exe") -> Path | None:
    """By Debian's Go or one such as "1.26"; None where micromamba is not installed."""
    go = "/usr/bin/go" if version == "debian" else conda_program(f"go-nocgo={version}", "go")
    digest = hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]
    path = CACHE / f"quotes-{version}-{mode}-{digest}" / "quotes"
    with locked(path.parent):
        if go and not path.exists():
            compile_to(path, SOURCE, "-ldflags=-s -w", f"-buildmode={mode}", compiler=str(go))
    return path if go else None


class Quotes:
    def __init__(self, cgroup: Cgroup, command: Sequence[Word]) -> None:
        self.process = cgroup.start(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.address: str = self.process.stdout.readline().strip()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.address, timeout=PATIENCE_S)

    def get(self, path: str, **parameters: object) -> str:
        connection = self.connect()
        connection.request("GET", f"{path}?{urlencode(parameters)}")
        text = connection.getresponse().read().decode()
        connection.close()
        return text

    def start(self, what: str, count: int = 1, address: str = "") -> None:
        """So many goroutines."""
        self.get("/start", what=what, count=count, address=address)

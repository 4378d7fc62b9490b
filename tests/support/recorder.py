"""A real daemon and a cgroup for it to record, for tests, benchmarks, the demo and the soak.

    with Recorder(window="1s") as recorder:
        recorder.cgroup.run(["xz", "-k", path])
        stacks = recorder.folded("--comm", "xz")
"""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Sequence, TypeVar

from paths import LOOKBACK, LOOKBACKD
from system_debug import hide_system_debug_files

# On import, so that it comes before any thread or process is started.
hide_system_debug_files()

Word = str | Path
Found = TypeVar("Found")

EMULATED = bool(os.environ.get("LOOKBACK_GUEST"))
# Only against hangs. An emulator runs the same code about 30 times as slowly.
PATIENCE_S = 180 if EMULATED else 60
# For tests that want many samples soon. An emulated processor could do nothing else at 997 Hz.
HZ = 99 if EMULATED else 997
SAMPLE_US = 1e6 / HZ


def wait_until(condition: Callable[[], Found], what: str) -> Found:
    """The first value that is true. It pauses for as long as the last try took, to leave the CPU
    to what is awaited."""
    began = tried = time.monotonic()
    while not (found := condition()):
        now = time.monotonic()
        assert now < began + PATIENCE_S, f"gave up waiting until {what}"
        time.sleep(min(max(now - tried, 0.05), 1))
        tried = time.monotonic()
    return found


def cgroup_mount() -> Path:
    mount = re.search(r"^\S+ (\S+) cgroup2 ", Path("/proc/self/mounts").read_text(), re.MULTILINE)
    assert mount, "cgroup v2 is not mounted"
    return Path(mount[1])


class Cgroup:
    """A new cgroup v2 directory. Closing it kills whatever is still inside."""

    def __init__(self, parent: "Cgroup | None" = None) -> None:
        folder = parent.path if parent else cgroup_mount()
        self.path: Path = Path(tempfile.mkdtemp(prefix="lookback-", dir=folder))
        self.path.chmod(0o755)
        self.name: str = f"{parent.name if parent else ''}/{self.path.name}"
        self.started: list[subprocess.Popen[Any]] = []

    def command(self, words: Sequence[Word]) -> list[Word]:
        if EMULATED:  # A guest starts with address randomization off, and this turns it on.
            words = ["setarch", os.uname().machine, *words]
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self.path / "cgroup.procs", *words]

    def start(self, words: Sequence[Word], **options: Any) -> subprocess.Popen[Any]:
        self.started.append(subprocess.Popen(self.command(words), **options))
        return self.started[-1]

    def run(self, words: Sequence[Word], **options: Any) -> str:
        """The output of a command that must succeed."""
        return str(subprocess.check_output(self.command(words), text=True, **options))

    def close(self) -> None:
        (self.path / "cgroup.kill").write_text("1")
        for process in self.started:
            process.kill()
            process.wait()
        events = self.path / "cgroup.events"
        wait_until(lambda: "populated 0" in events.read_text(), "the cgroup is empty")
        for folder, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(folder)


class Recorder:
    """lookbackd with a store and a cgroup of its own. Keywords are its settings.

    It records only that cgroup. In a guest, $LOOKBACK_WHOLE_HOST=1 has it record everything.
    """

    def __init__(self, **settings: object) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="lookback-"))
        self.state_dir = self.folder / "state"
        self.socket = self.folder / "socket"
        self.cgroup = Cgroup()
        self.settings: dict[str, object] = {
            "config": os.devnull,
            "state_dir": self.state_dir,
            "socket": self.socket,
        }
        if not os.environ.get("LOOKBACK_WHOLE_HOST"):
            self.settings["cgroup"] = self.cgroup.path
        self.settings.update(settings)
        self.program: list[Word] = [LOOKBACKD]
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def command(self) -> list[Word]:
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in self.settings.items()]
        return [*self.program, *flags]

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def start(self) -> None:
        """Returns once it is recording."""
        if EMULATED and not self.state_dir.exists():
            # Each daemon there would index the same 50 libraries, so they share one cache.
            (cache := self.folder.with_name("lookback-cache")).mkdir(exist_ok=True)
            self.state_dir.mkdir()
            (self.state_dir / "cache").symlink_to(cache)
        with open(self.folder / "log", "a") as log:
            process = self.process = subprocess.Popen(self.command, stderr=log)

        def ready() -> bool:
            assert process.poll() is None, f"lookbackd exited:\n{self.log}"
            return self.socket.exists() and self.ask("status").returncode == 0

        wait_until(ready, "lookbackd is ready")

    def stop(self) -> None:
        """It must exit cleanly, which under the sanitizers means with nothing leaked."""
        process, self.process = self.process, None
        if process:
            process.terminate()
            try:
                assert process.wait(PATIENCE_S) == 0, f"lookbackd failed:\n{self.log}"
            finally:
                process.kill()

    def ask(self, command: str, *words: Word) -> subprocess.CompletedProcess[str]:
        source = f"--socket={self.socket}" if self.process else f"--dir={self.state_dir}"
        return subprocess.run([LOOKBACK, command, source, *words], capture_output=True, text=True)

    def query(self, command: str, *words: Word) -> str:
        """The output of a lookback command that must succeed."""
        result = self.ask(command, *words)
        assert result.returncode == 0, f"{result.stderr}\n{self.log}"
        return result.stdout

    def status(self) -> Any:
        return json.loads(self.query("status", "--json"))

    def poll(self) -> Any:
        """The status straight from the socket, which costs far less than starting the client."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.socket))
            connection.settimeout(PATIENCE_S)
            connection.sendall(b'{"version":1,"request":"status"}\n')
            with connection.makefile("rb") as replies:
                return json.loads(replies.readline())["status"]

    def settle(self) -> None:
        """Returns once the files seen so far, and those of sleepers, have been indexed."""
        self.query("folded", "--last=1s", "--kind=wall")
        wait_until(lambda: not self.poll()["files"]["pending"], "no file is pending")

    def introduce(self, words: Sequence[Word], **options: Any) -> None:
        """Runs a command until a run brings no new file. It may end before the daemon has scanned
        it, and walks then come to a file only once they have the tables of those before."""
        counts: list[int] = []
        while len(counts) < 2 or counts[-1] != counts[-2]:
            self.cgroup.run(words, **options)
            self.settle()
            files = self.poll()["files"]
            counts.append(files["indexed"] + files["from_cache"])

    def await_window_end(self) -> float:
        """Returns once all up to now is stored, with the time from which on nothing is yet."""
        now_ns = time.time_ns()
        wait_until(lambda: int(self.poll()["store"]["end_ns"]) > now_ns, "the window has ended")
        return float(self.poll()["store"]["end_ns"] / 1e9)

    def folded(self, *words: Word) -> dict[str, int]:
        """Weights by stack, over the whole run unless the words give a range."""
        ranged = {"--last", "--since"} & set(words)
        lines = self.query("folded", *([] if ranged else ["--last=1d"]), *words).splitlines()
        return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}

    def close(self) -> None:
        try:
            self.stop()
        finally:
            self.cgroup.close()
            shutil.rmtree(self.folder)

    def __enter__(self) -> "Recorder":
        try:
            self.start()
        except BaseException:
            if self.process and self.process.poll() is not None:
                self.process = None
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

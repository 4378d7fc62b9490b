"""For tests of faults: what must hold after any of them."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from paths import LOOKBACKD, PROGRAMS
from recorder import Recorder, wait_until
from weights import weight

# ASan holds on to freed memory, so bounds on memory are for the ordinary build.
SANITIZED = b"__asan_init" in LOOKBACKD.read_bytes()
WEIGHTS = {"cpu": "cpu_us", "offcpu": "offcpu_us", "faults": "faults"}
ALL_TIME = ["--since", "@1", "--until", "@4000000000"]
# A stack of tests/programs/shares.c, whole and named.
WHOLE = r";_start;.*;main;(compile|relocate)"


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def memory_bytes(pid: int, field: str = "VmHWM") -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024


def children(pid: int) -> list[int]:
    try:
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def await_windows(recorder: Recorder, count: int = 2) -> None:
    """Until so many more are on disk than have ended by now. Two take in everything up to now."""

    def written() -> int:
        return int(recorder.poll()["store"]["windows_written"])

    store = recorder.poll()["store"]
    goal: int = store["windows_written"] + store["windows_queued"] + count
    wait_until(lambda: written() >= goal, f"{count} more windows are written")


def copy_program(source: Path, path: Path) -> Path:
    """A file that the daemon has never seen."""
    return Path(shutil.copy(source, path))


def record_new_program(recorder: Recorder, name: str) -> dict[str, int]:
    """The stacks of a program that is new to the daemon, and must be indexed and named."""
    program = copy_program(PROGRAMS / "shares", recorder.folder / name)

    def named() -> bool:
        recorder.cgroup.run([program, "300"])
        return weight(recorder.folded("--comm", name, *ALL_TIME), WHOLE) > 0

    wait_until(named, f"{name} has whole stacks")
    return recorder.folded("--comm", name, *ALL_TIME)


class Witness:
    """Has something stored before a fault, and checks on it and on `status` afterwards."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.stacks = record_new_program(recorder, "before")
        recorder.await_window_end()
        self.stacks = recorder.folded("--comm", "before", *ALL_TIME)

    def check(self, gaps: int = 0) -> Any:
        """Stops the daemon. Returns its last status."""
        recorder = self.recorder
        record_new_program(recorder, "after")
        # From here on nothing is recorded, unless the scope is the whole host.
        (recorder.cgroup.path / "cgroup.kill").write_text("1")
        events = recorder.cgroup.path / "cgroup.events"
        wait_until(lambda: "populated 0" in events.read_text(), "the workloads have ended")
        recorder.folded()  # finishes the windows that wait for names
        await_windows(recorder)
        status = recorder.status()
        recorder.stop()

        store = status["store"]
        assert status["ready"] and status["recording"]
        assert not store["windows_dropped"] + store["bad_files"] + store["files_expired"]
        assert len(store["gaps"]) == gaps, store["gaps"]
        assert recorder.folded("--comm", "before", *ALL_TIME) == self.stacks
        assert len(json.loads(recorder.query("status", "--json"))["store"]["gaps"]) == gaps
        for kind, field in WEIGHTS.items():
            stacks = recorder.folded("--kind", kind, *ALL_TIME)
            assert weight(stacks) == status["recorded"][field], kind
            assert weight(stacks, r"\[lost\]") == status["lost"][field], kind
        return status

"""All that a running lookbackd costs: its BPF programs, the daemon and its children."""

import contextlib
import ctypes
import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from recorder import Cgroup, Recorder
from weights import weight

BPF_STATS_RUN_TIME = 0


@contextlib.contextmanager
def bpf_statistics() -> Iterator[None]:
    """The kernel times BPF programs for as long as this descriptor is open."""
    descriptor = ctypes.CDLL("libbpf.so.1").bpf_enable_stats(BPF_STATS_RUN_TIME)
    assert descriptor >= 0, os.strerror(-descriptor)
    try:
        yield
    finally:
        os.close(descriptor)


def cgroup_cpu_seconds(cgroup: Cgroup) -> float:
    return int((cgroup.path / "cpu.stat").read_text().split()[1]) / 1e6


def field(text: str, name: str) -> int:
    found = re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


def descriptors(pid: int, kind: str) -> dict[int, str]:
    """What the kernel says of each `prog`, `map` or `link` that a process holds, by its id."""
    found = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if f"\n{kind}_type:" in (text := path.read_text()):
                found[field(text, f"{kind}_id")] = text
    return found


@dataclass
class Spent:
    """CPU seconds by BPF program and for the `daemon`, in so many seconds by the clock."""

    seconds: dict[str, float]
    runs: dict[str, int]  # of each program
    elapsed: float

    def __sub__(self, earlier: "Spent") -> "Spent":
        seconds = {name: value - earlier.seconds[name] for name, value in self.seconds.items()}
        runs = {name: value - earlier.runs[name] for name, value in self.runs.items()}
        return Spent(seconds, runs, self.elapsed - earlier.elapsed)

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    def share(self, *names: str) -> float:
        """Of the machine's CPU time, by these or by all."""
        spent = sum(self.seconds.get(name, 0) for name in names) if names else self.total
        return spent / self.elapsed / len(os.sched_getaffinity(0))


class AccountedRecorder(Recorder):
    """The daemon runs in a second cgroup, which counts its children too."""

    def __init__(self, **settings: object) -> None:
        super().__init__(**settings)
        self.own_cgroup = Cgroup()
        self.program = self.own_cgroup.command(self.program)

    def __enter__(self) -> "AccountedRecorder":
        super().__enter__()
        return self

    def spent(self) -> Spent:
        ours = descriptors(self.pid, "prog")
        programs = json.loads(subprocess.check_output(["bpftool", "--json", "prog", "show"]))
        # The others run in the daemon's own system calls, so its CPU time has them already.
        hooks = [
            p
            for p in programs
            if p["id"] in ours and p["type"] != "raw_tracepoint" and p["name"] != "lb_sweep"
        ]
        seconds = {p["name"]: p.get("run_time_ns", 0) / 1e9 for p in hooks}
        seconds["daemon"] = cgroup_cpu_seconds(self.own_cgroup)
        return Spent(seconds, {p["name"]: p.get("run_cnt", 0) for p in hooks}, time.monotonic())

    def sample_cost(self, seconds: float) -> float:
        """All that the daemon and its programs do meanwhile, for each on-CPU sample."""
        before, start = weight(self.folded("--count=samples")), self.spent()
        time.sleep(seconds)
        spent = self.spent() - start
        return spent.total / (weight(self.folded("--count=samples")) - before)

    def map_bytes(self) -> int:
        return sum(field(text, "memlock") for text in descriptors(self.pid, "map").values())

    def resident_bytes(self, name: str = "VmRSS") -> int:
        return 1024 * field(Path(f"/proc/{self.pid}/status").read_text(), name)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self.own_cgroup.close()

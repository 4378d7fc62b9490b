"""Real programs kept busy in a cgroup, and perf beside lookbackd to watch them."""

import contextlib
import os
import subprocess
import time
from pathlib import Path
from typing import Iterator

from measure import cpu_seconds
from paths import ROOT
from recorder import Cgroup
from servers import QUIET, Server

BUILD_COMMS = "gcc,cc1,as"
BUILD_SCRIPT = (
    f"ls {ROOT}/daemon/lib/base/*.c {ROOT}/daemon/lib/format/*.c | xargs -n 1 -P {os.cpu_count()} "
    f"gcc -O2 -g -D_GNU_SOURCE -I{ROOT}/daemon/lib -c -o /dev/null"
)


@contextlib.contextmanager
def repeating(parent: Cgroup, script: str) -> Iterator[Cgroup]:
    """Runs a shell command again and again."""
    with contextlib.closing(Cgroup(parent)) as cgroup:
        loop = cgroup.start(["sh", "-c", f"while {script}; do :; done"], **QUIET)
        yield cgroup
        assert loop.poll() is None, f"{script} failed"


@contextlib.contextmanager
def loaded(parent: Cgroup, *kinds: type[Server]) -> Iterator[Cgroup]:
    """Runs servers, and the tools that load them."""
    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(contextlib.closing(Cgroup(parent)))
        servers = [stack.enter_context(contextlib.closing(kind(cgroup))) for kind in kinds]
        tools = [cgroup.start(load, **QUIET) for load in [server.load() for server in servers]]
        for tool in tools:
            stack.callback(tool.kill)
        yield cgroup
        assert all(tool.poll() is None for tool in tools), "a load ended"


def lasting_pids(cgroup: Cgroup) -> set[int]:
    """perf gives up if a process ends while it attaches, as those of a build do."""

    def present() -> set[int]:
        return set(map(int, (cgroup.path / "cgroup.procs").read_text().split()))

    if len(cgroup.started) == 1:
        return {cgroup.started[0].pid}
    earlier = present()
    time.sleep(0.5)
    return earlier & present()


def perf_record(cgroup: Cgroup, call_graph: str, seconds: float, data: Path) -> float:
    """Follows the cgroup's processes and their children. Gives perf's own CPU seconds."""
    pids = ",".join(map(str, lasting_pids(cgroup)))
    options = ["-N", "-e", "cpu-clock", "-F", "99", "--call-graph", call_graph, "-o", data]
    return cpu_seconds(["perf", "record", *options, "-p", pids, "--", "sleep", str(seconds)])


def perf_script(data: Path, *options: str) -> list[str | Path]:
    return ["perf", "script", "--no-inline", "-i", data, *options]


def perf_stacks(data: Path, comms: str) -> list[list[tuple[int, str]]]:
    """The user frames of each sample that has any, from the leaf: address and name."""
    command = perf_script(data, "--max-stack=512", "--comms", comms, "-F", "ip,sym")
    text = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    samples = [[line.split(None, 1) for line in s.splitlines() if line] for s in text.split("\n\n")]
    stacks = [[(int(ip, 16), name) for ip, name in s if int(ip, 16) < 2**63] for s in samples]
    return [stack for stack in stacks if stack]

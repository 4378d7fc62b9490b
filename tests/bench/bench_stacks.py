"""How many user stacks of Debian's own programs reach their root, beside perf's two methods."""

import contextlib
import re
import shutil
import subprocess
import time

from loads import BUILD_COMMS, BUILD_SCRIPT, loaded, perf_record, perf_stacks, repeating
from measure import Series, finish, percent, seconds, table, target
from recorder import Recorder
from servers import Nginx, Postgres, Redis
from system_debug import system_debug_files
from weights import weight, whole_share

RUN_S = 12
PERF_RUN_S = 5

# perf has no mark for a whole stack, so one counts that has come this near to its root.
ROOTS = re.compile(r"__libc_start_|start_thread|_dl_start|runtime\.(goexit|mstart|rt0_go)")
GO_LOAD_ADDRESS = 0x400000


def script(text):
    return lambda cgroup: repeating(cgroup, text)


# Name, processes, how to run them, and the share that must be whole.
WORKLOADS = [
    ("postgres (pgbench)", "postgres", lambda cgroup: loaded(cgroup, Postgres), 0.99),
    ("redis (redis-benchmark)", "redis-server", lambda cgroup: loaded(cgroup, Redis), 0.99),
    ("nginx (wrk)", "nginx", lambda cgroup: loaded(cgroup, Nginx), 0.99),
    (
        "openssl speed",
        "openssl",
        script("openssl speed -seconds 1 -bytes 8192 sha256 sha512 aes-128-cbc ghash rsa2048"),
        0.99,
    ),
    ("ripgrep (Rust)", "rg", script(r"rg -c '\w+_\w{9}\(' /usr/include"), 0.99),
    ("gofmt (Go, stripped)", "gofmt", script("gofmt -l $(go env GOROOT)/src/net/"), 0.99),
    ("a gcc build", BUILD_COMMS, script(BUILD_SCRIPT), 0.98),
]


def go_names(program, stacks):
    """perf cannot name a stripped Go program's frames, so Go's own tool does it."""
    request = "".join(f"{GO_LOAD_ADDRESS + stack[-1][0]:#x}\n" for stack in stacks)
    tool = ["go", "tool", "addr2line", shutil.which(program)]
    return subprocess.check_output(tool, input=request, text=True).splitlines()[::2]


def perf_whole_share(cgroup, call_graph, comms, data):
    perf_record(cgroup, call_graph, PERF_RUN_S, data)
    with system_debug_files():  # for the names in ROOTS
        stacks = perf_stacks(data, comms)
    names = [" ".join(name for _, name in stack) for stack in stacks]
    if comms == "gofmt":
        names = go_names(comms, stacks)
    return sum(bool(ROOTS.search(text)) for text in names) / len(names)


def compare(recorder, name, comms, run):
    with run(recorder.cgroup) as cgroup:
        time.sleep(2)
        recorder.settle()
        before = recorder.folded("--comm", comms, "--count=samples")
        time.sleep(RUN_S)
        stacks = recorder.folded("--comm", comms, "--count=samples")
        later = {stack: value - before.get(stack, 0) for stack, value in stacks.items()}
        data = recorder.folder / "perf.data"
        peers = [perf_whole_share(cgroup, graph, comms, data) for graph in ("fp", "dwarf")]
    return name, weight(later), whole_share(later), *peers


def seconds_until_whole(command):
    """A busy program's time in truncated stacks, when its libraries are known but it is not."""
    with Recorder(frequency=997) as recorder:
        copy = shutil.copy(command[0], recorder.folder / "unseen")
        with contextlib.suppress(subprocess.CalledProcessError):
            recorder.cgroup.run(["timeout", "0.3", "sha256sum", "/dev/zero"])
        recorder.settle()
        recorder.cgroup.start([copy, *command[1:]], stdout=subprocess.DEVNULL)
        time.sleep(1.5)
        stacks = recorder.folded("--comm=unseen", "--kind=wall")
        assert weight(stacks, ";__libc_start_main;")
        return weight(stacks, r";\[truncated\]") / 1e6


def main():
    with Recorder() as recorder:
        rows = [compare(recorder, *workload[:3]) for workload in WORKLOADS]
    table(
        "User stacks that reach their root",
        ["", "samples", "lookback", "perf -g", "perf --call-graph dwarf"],
        [[name, samples, *map(percent, shares)] for name, samples, *shares in rows],
    )
    for (name, _, share, *_), (*_, least) in zip(rows, WORKLOADS):
        target(name, 100 * share, at_least=100 * least, unit="%")

    programs = {
        "bash": ["/bin/bash", "-c", "while :; do :; done"],
        "python3": ["/usr/bin/python3", "-c", "while True: pass"],
    }
    delays = {
        name: Series([seconds_until_whole(command) for _ in range(5)])
        for name, command in programs.items()
    }
    rows = [[name, delay.text(seconds)] for name, delay in delays.items()]
    table("A binary never seen before", ["", "until its stacks are whole"], rows)
    for name, delay in delays.items():
        target(f"new {name}", 1000 * delay.median, at_most=250, unit=" ms")
    finish()


if __name__ == "__main__":
    main()

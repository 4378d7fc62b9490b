"""Runs the daemon under churn, and shows whether its memory and descriptors stay flat.

Every step brings processes, threads, a cgroup and a binary that were never seen before, and the
store's ages are shortened so that it compacts and expires many times over.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from measure import finish, size, table, target
from recorder import Recorder

STEP_S = 0.2
ROWS = 10
SETTINGS = {
    "window": "2s",
    "retain": "4m",
    "compact_length": "20s",
    "coarsen_length": "1m",
    "coarsen_after": "1m",
    "coarsen_step": "10s",
}
THREADS = """
import threading, time
for _ in range(50):
    threading.Thread(target=time.sleep, args=(2.5,)).start()
import json, sqlite3, ssl
"""
QUERIES = [["status"], ["folded", "--kind=wall"], ["top"], ["stacks"], ["why"]]


@dataclass
class Reading:
    memory: float
    descriptors: float
    mappings: float
    store: float


def reading_take(recorder: Recorder) -> Reading:
    process = Path(f"/proc/{recorder.pid}")
    resident = re.findall(r"VmRSS:\s*(\d+)", (process / "status").read_text())
    return Reading(
        memory=1024 * int(resident[0]),
        descriptors=len(os.listdir(process / "fd")),
        mappings=(process / "maps").read_text().count("\n"),
        store=recorder.status()["store"]["bytes"],
    )


def churn(recorder: Recorder, step: int) -> None:
    # A name, an inode and a cgroup of its own, all gone a moment later.
    program = recorder.folder / f"job{step}"
    shutil.copy("/usr/bin/dd", program)
    cgroup = recorder.cgroup.path / f"job{step}.scope"
    cgroup.mkdir()
    script = f"echo $$ >{cgroup}/cgroup.procs; {program} if=/dev/urandom bs=1M count=2 | wc -c"
    recorder.cgroup.run(["sh", "-c", script], stderr=subprocess.DEVNULL)
    cgroup.rmdir()
    program.unlink()
    if step % 25 == 0:
        recorder.cgroup.start([sys.executable, "-c", THREADS])
        recorder.query(*QUERIES[step // 25 % len(QUERIES)])


def medians(readings: list[Reading]) -> Reading:
    return Reading(
        **{key: statistics.median(vars(r)[key] for r in readings) for key in vars(readings[0])}
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes

    periods, step = [], 0
    with Recorder(**SETTINGS) as recorder:
        start = time.monotonic()
        for row in range(1, ROWS + 1):
            readings: list[Reading] = []
            while not readings or time.monotonic() < start + 60 * minutes * row / ROWS:
                churn(recorder, step)
                step += 1
                if step % 10 == 0:
                    readings.append(reading_take(recorder))
                time.sleep(STEP_S)
            periods.append(medians(readings))
            print(f"{minutes * row / ROWS:g} min: {periods[-1]}", file=sys.stderr, flush=True)

    table(
        f"The daemon under churn: {step} binaries and cgroups in all, medians of each period",
        ["minute", "resident", "descriptors", "mappings", "store"],
        [
            [
                f"{minutes * row / ROWS:g}",
                size(p.memory),
                int(p.descriptors),
                int(p.mappings),
                size(p.store),
            ]
            for row, p in enumerate(periods, 1)
        ],
    )
    # The first half fills the caches and the store.
    middle, last = periods[ROWS // 2 - 1], periods[-1]
    growth = 100 * (last.memory / middle.memory - 1)
    target("growth of memory in the second half", growth, at_most=5, unit="%")
    target("growth of descriptors in it", last.descriptors - middle.descriptors, at_most=4)
    finish()


if __name__ == "__main__":
    main()

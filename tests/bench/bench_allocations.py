"""How much `record -e alloc` slows programs that allocate heavily, beside memleak and heaptrack."""

import argparse
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from measure import Series, finish, interleave, seconds, table, target
from paths import PROGRAMS, ROOT
from recorder import wait_until
from recording import Recording

WORKLOADS = {
    "C": [PROGRAMS / "leaker", "10000", "0"],
    "Python": ["/usr/bin/python3", ROOT / "tests/programs/leaker.py", "10000"],
}


def own_seconds(output):
    return int(re.search(r"^ns (\d+)$", output, re.MULTILINE)[1]) / 1e9


def kernel_headers(folder):
    """memleak compiles its program, for which any x86-64 kernel's headers will do. Debian has them
    in two folders."""
    newest = max(Path("/usr/src").glob("linux-headers-*-common"))
    for part in newest, Path(str(newest).replace("common", "amd64")):
        for name in "include", "arch":
            shutil.copytree(part / name, folder / name, symlinks=True, dirs_exist_ok=True)
    return folder


def alone(command):
    return own_seconds(subprocess.check_output(command, text=True))


def with_lookback(command, stated):
    with tempfile.TemporaryDirectory() as folder:
        recording = Recording(Path(folder)).run("-e", "alloc", *command)
        stated.values.append(float(re.search(r"([\d.]+) times as slow", recording.stderr)[1]))
        return own_seconds(recording.stdout)


def with_memleak(command, headers):
    """It attaches to a shell, which then becomes the workload."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"BCC_KERNEL_SOURCE": str(headers), "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(["sh", "-c", 'read go; exec "$@"', "sh", *command], **pipes) as workload:
        words = ["memleak-bpfcc", "-p", str(workload.pid), "3600"]
        with subprocess.Popen(words, env=environment, stderr=subprocess.DEVNULL, **pipes) as tool:
            try:
                assert "Attaching" in tool.stdout.readline(), "memleak failed"
                wait_until(
                    lambda: "nanosleep" in wchan(tool.pid) or "select" in wchan(tool.pid),
                    "memleak is attached",
                )
                return own_seconds(workload.communicate("go\n")[0])
            finally:
                tool.kill()


def wchan(pid):
    return Path(f"/proc/{pid}/wchan").read_text()


def with_heaptrack(command):
    with tempfile.TemporaryDirectory() as folder:
        words = ["heaptrack", "-o", f"{folder}/out", *command]
        return own_seconds(subprocess.check_output(words, text=True, stderr=subprocess.DEVNULL))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds

    rows, ratios = [], {}
    with tempfile.TemporaryDirectory() as folder:
        headers = kernel_headers(Path(folder))
        for name, command in WORKLOADS.items():
            stated = Series([])
            contenders = {
                "alone": functools.partial(alone, command),
                "lookback": functools.partial(with_lookback, command, stated),
                "memleak": functools.partial(with_memleak, command, headers),
                "heaptrack": functools.partial(with_heaptrack, command),
            }
            times = interleave(contenders, rounds)
            slowdowns = [(times[tool] / times["alone"]).text() for tool in list(times)[1:]]
            rows.append([name, times["alone"].text(seconds), *slowdowns, stated.text()])
            ratios[name] = (times["lookback"] / times["memleak"]).median
    header = ["", "alone", "lookback", "memleak", "heaptrack", "lookback states"]
    table("Times as slow", header, rows)
    for name, ratio in ratios.items():
        target(f"{name}: the time with lookback over that with memleak", ratio, at_most=1)
    finish()


if __name__ == "__main__":
    main()

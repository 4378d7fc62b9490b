"""What a file that was never seen costs: to index, and in the daemon while its program starts."""

import argparse
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from binaries import gcc_cc1, tool
from measure import Series, finish, seconds, size, table, target
from paths import INDEXER, LOOKBACK, PROGRAMS
from recorder import Recorder
from weights import weight

PAGE_COUNT_OFFSET = 28  # of layout.page_count in struct index_header
RUN_S = 3
PARSE = "for (;;) JSON.parse(JSON.stringify(process.versions))"


def largest_file(program, pattern):
    """The program, or the library that it is only a front for."""
    program = shutil.which(program)
    libraries = re.findall(rf"=> (\S*/{pattern}\S*)", tool("ldd", program))
    return Path(libraries[0] if libraries else program).resolve()


def index(path):
    """CPU seconds, peak bytes with the pages of the file, and the index."""
    command = ["sh", "-c", 'exec time -f "%U %S %M" "$0" index 3<"$1"', INDEXER, path]
    result = subprocess.run(command, capture_output=True, check=True)
    user, system, peak_kib = map(float, result.stderr.split())
    return user + system, 1024 * peak_kib, result.stdout


def index_row(name, path, rounds):
    times, peaks, indexes = zip(*(index(path) for _ in range(rounds)))
    pages, rows, rules, _, functions = struct.unpack_from("<5I", indexes[0], PAGE_COUNT_OFFSET)
    figures = size(path.stat().st_size), f"{functions:,}", f"{rows:,}"
    table_bytes = 4 * (pages + rows) + 16 * rules
    return name, *figures, size(table_bytes), Series(times).text(seconds), size(max(peaks))


def first_run(command):
    """With an empty cache: the CPU time that passes with short stacks, the slowest answer
    meanwhile, and the windows that suffer."""
    with Recorder(window="1s", frequency=997) as recorder:
        process = recorder.cgroup.start(command, stdout=subprocess.DEVNULL)
        slowest, end = 0.0, time.monotonic() + RUN_S
        while (asked := time.monotonic()) < end:
            tool(LOOKBACK, "status", f"--socket={recorder.socket}")
            slowest = max(slowest, time.monotonic() - asked)
            time.sleep(0.05)
        assert process.poll() is None, f"{command} ended too soon"
        stacks, status = recorder.folded(f"--pid={process.pid}"), recorder.status()
        assert not status["files"]["pending"], "still indexing"
        suffered = len(status["store"]["gaps"]) + status["interruptions"]["stalls"]
        return weight(stacks, r";\[truncated\]") / 1e6, slowest, suffered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds

    cc1 = gcc_cc1()
    files = {
        "libc": largest_file("sh", r"libc\."),
        "python3": Path(sys.executable).resolve(),
        "cc1": cc1,
        "node": largest_file("node", "libnode"),
        "libLLVM": largest_file("clang", "libLLVM"),
    }
    header = ["", "file", "functions", "rows", "table", "CPU time", "peak memory"]
    table("Indexing", header, [index_row(name, path, rounds) for name, path in files.items()])

    with tempfile.NamedTemporaryFile("w", suffix=".c") as source:
        body = "(int *a, int n) { int s = 0; while (n--) s += a[n] * s; return s; }"
        source.writelines(f"int f{number}{body}\n" for number in range(30_000))
        source.flush()
        commands = {
            "small C program": [PROGRAMS / "shares", "60000"],
            "python3": [sys.executable, "-c", "while True: pass"],
            "cc1": [cc1, "-quiet", "-O2", source.name, "-o", "-"],
            "node": ["node", "-e", PARSE],
            "clang (libLLVM)": ["clang", "-O2", "-S", source.name, "-o", "-"],
        }
        results = {
            name: [*map(Series, zip(*(first_run(command) for _ in range(rounds))))]
            for name, command in commands.items()
        }
    rows = [
        [name, short.text(seconds), seconds(max(slowest.values)), sum(suffered.values)]
        for name, (short, slowest, suffered) in results.items()
    ]
    table("A first run", ["", "with short stacks", "slowest status", "late windows"], rows)

    for name in "small C program", "python3":
        target(f"{name}, until whole", 1000 * results[name][0].median, at_most=250, unit=" ms")
    target("late windows", sum(row[-1] for row in rows), at_most=0)
    finish()


if __name__ == "__main__":
    main()

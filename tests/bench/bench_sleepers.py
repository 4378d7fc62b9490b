"""What 10,000 sleeping threads cost lookbackd, and how long `stacks` and `why` take on them."""

import argparse
import json
import subprocess
import time

from accounts import AccountedRecorder, bpf_statistics
from measure import finish, interleave, percent, seconds, size, table, target, wall_seconds
from paths import LOOKBACK, PROGRAMS
from recorder import wait_until

THREADS = 10_000
WINDOW_S = 10


def dozing(recorder):
    groups = json.loads(recorder.query("stacks", "--json"))["groups"]
    return sum(len(group["threads"]) for group in groups if "doze" in group["stack"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=int, default=18)
    windows = parser.parse_args().windows

    with bpf_statistics(), AccountedRecorder() as recorder:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        assert recorder.cgroup.start([PROGRAMS / "crowd", str(THREADS)], **pipes).stdout.readline()
        wait_until(lambda: dozing(recorder) == THREADS, "every thread has its stack")
        time.sleep(WINDOW_S)
        # The whole span, since windows differ: in some, files are compacted.
        before = recorder.spent()
        time.sleep(windows * WINDOW_S)
        spent, resident = recorder.spent() - before, recorder.resident_bytes()

        def timed(command):
            return lambda: wall_seconds([LOOKBACK, command, "--socket", recorder.socket])

        queries = interleave({command: timed(command) for command in ("stacks", "why")}, rounds=5)

    daemon = spent.seconds["daemon"]
    figures = {
        "share of a core: the daemon, its sweep and its children": percent(daemon / spent.elapsed),
        "the hooks, which all of the host runs": percent((spent.total - daemon) / spent.elapsed),
        "resident": size(resident),
        **{f"lookback {command}": series.text(seconds) for command, series in queries.items()},
    }
    table(f"{THREADS:,} sleeping threads, for {windows} windows", ["", ""], figures.items())
    target("share of a core", 100 * spent.total / spent.elapsed, at_most=1, unit="%")
    finish()


if __name__ == "__main__":
    main()

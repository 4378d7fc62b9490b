"""Ways to ask a recorder, for the tests of waits."""

import json
import subprocess
import time

from recorder import wait_until

THRESHOLD_US = 10_000
# Ahead of whatever else this machine runs, so that a workload waits only where it means to.
FIRST = ["nice", "-n", "-20"]


def start_ready(recorder, command):
    """For a program that prints a line when it is ready."""
    process = recorder.cgroup.start(command, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def ask(recorder, *words):
    return json.loads(recorder.query(*map(str, words), "--json"))


def record_for(recorder, seconds):
    """Gives the options for a range of whole windows, which starts once all files are known."""
    recorder.settle()
    # Not simply the next second: the first window can be half as long again as the others.
    since = recorder.await_window_end()
    time.sleep(max(0, since + seconds - 0.5 - time.time()))
    # The caller may end the workload next, which must not fall into the range's last window.
    until = recorder.await_window_end()
    return ["--since", f"@{since + 0.25}", "--until", f"@{until - 0.25}"]


def names(holder):
    return sorted(thread["name"] for thread in holder["threads"])


def groups_at_rest(recorder, count, *selection):
    """By thread name, the groups of `stacks`, once so many threads have long been blocked."""
    found = {}

    def at_rest():
        recorder.settle()
        groups = ask(recorder, "stacks", *selection)["groups"]
        resting = [(t, g) for g in groups for t in g["threads"] if g["state"] != "R"]
        found.clear()
        found.update({thread["name"]: group for thread, group in resting})
        return len(resting) == count and all(
            thread["duration_us"] > 300_000 and "[truncated]" not in group["stack"]
            for thread, group in resting
        )

    wait_until(at_rest, f"{count} threads are blocked")
    return found

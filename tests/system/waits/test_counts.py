"""Counts of waits against the threads' own, at default settings."""

import json
import sys

import pytest
from recorder import Recorder
from watching import ask
from weights import SIGMAS

# Prints, by thread name, the number of naps and of voluntary switches.
NAPPERS = """
import ctypes, json, resource, threading, time
counts = {}
def nap(name, times, seconds):
    ctypes.CDLL(None).prctl(15, name.encode())
    for _ in range(times): time.sleep(seconds)
    naps, switches = counts.get(name, (0, 0))
    counts[name] = naps + times, switches + resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
for work in [("steady", 1500, 0.001), ("slow", 5, 0.7)] + [("brief", 10, 0.00005)] * 300:
    thread = threading.Thread(target=nap, args=work)
    thread.start()
    thread.join()
print(json.dumps(counts))
"""


@pytest.fixture(scope="module")
def recorded():
    with Recorder() as recorder:
        yield recorder, json.loads(recorder.cgroup.run([sys.executable, "-c", NAPPERS]))


def naps(recorder, name):
    words = "--by=reason", f"--thread={name}", "--reason=sleep"
    (group,) = ask(recorder, "report", *words)["groups"]
    return group


def test_long_waits_are_counted_exactly(recorded):
    group = naps(recorded[0], "slow")
    assert (group["count"], group["count_basis"]) == (5, "exact")


def test_short_waits_are_estimated(recorded):
    recorder, counts = recorded
    times, switches = counts["steady"]
    group = naps(recorder, "steady")
    assert group["count_basis"] == "estimate"
    # Exiting may take a few switches more.
    assert times * (1 - SIGMAS / group["records"] ** 0.5) <= group["count"] <= switches + 5


def test_threads_have_no_more_waits_than_switches(recorded):
    """One sample stands for some 100 naps, and a thread takes 10."""
    recorder, _ = recorded
    rows = ask(recorder, "top", "--by=thread", "--thread=brief", "--last=1h", "--limit=0")["rows"]
    switches = {row["tid"]: row["voluntary_switches"] for row in rows}
    waits = ask(recorder, "why", "--thread=brief", "--reason=sleep")["waits"]
    assert waits
    for wait in waits:
        assert wait["count"] <= sum(switches[thread["tid"]] for thread in wait["threads"])

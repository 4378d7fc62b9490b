"""An exec wakes the daemon only for a program that it does not know, and then not every time."""

import time

import pytest
from exec_loop import ExecLoop
from recorder import Recorder, wait_until
from weights import weight

# As in bpf/unwind/prefetch.h.
SCAN_BURST = 4
SCAN_INTERVAL_S = 2


def scans_for(recorder, loop, folder, times):
    before = recorder.poll()["files"]["scans"]
    loop.run(folder, times)
    return recorder.poll()["files"]["scans"] - before


@pytest.mark.in_guests
def test_a_known_program_does_not_wake_the_daemon_even_on_overlayfs(recorder, tmp_path):
    loop = ExecLoop(recorder.cgroup, tmp_path)
    sleeper = recorder.cgroup.start([loop.program, "600"])
    waits = f"--pid={sleeper.pid}", "--kind=offcpu"
    whole = "^program;.*__libc_start_main.*nanosleep"
    wait_until(lambda: weight(recorder.folded(*waits), whole), "a walk has met the program")
    assert scans_for(recorder, loop, "plain", 5) == 0
    assert scans_for(recorder, loop, "overlay", 5) == 0


@pytest.mark.parametrize("folder", ["plain", "overlay"])
def test_a_program_that_ends_before_its_scan_seldom_wakes_the_daemon(tmp_path, folder):
    """With so few samples, no walk makes it known either."""
    with Recorder(frequency=1, faults="no") as recorder:
        loop = ExecLoop(recorder.cgroup, tmp_path)
        began = time.monotonic()
        scans = scans_for(recorder, loop, folder, 200)
        assert 1 <= scans <= SCAN_BURST + (time.monotonic() - began) / SCAN_INTERVAL_S

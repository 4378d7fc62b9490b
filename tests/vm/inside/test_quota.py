"""A CPU quota on a machine with many CPUs. Only for a guest with 16."""

import os

import pytest
from paths import PROGRAMS
from recorder import Recorder, cgroup_mount
from weights import own_answer, weight

assert os.environ.get("LOOKBACK_GUEST") and os.environ.get("LOOKBACK_WHOLE_HOST")

CPUS = 16
THREADS_PER_CPU = 8
PERIOD_US = 100_000


def test_time_over_the_quota_is_told_from_time_behind_other_threads():
    """Most waits for the CPU include a time of throttling, which the kernel sums over the CPUs."""
    assert os.cpu_count() == CPUS
    (cgroup_mount() / "cgroup.subtree_control").write_text("+cpu")
    with Recorder() as recorder:
        (recorder.cgroup.path / "cpu.max").write_text(f"{CPUS * PERIOD_US // 2} {PERIOD_US}")
        output = recorder.cgroup.run([PROGRAMS / "spinners", str(THREADS_PER_CPU), "20000"])
        kernel = dict(map(str.split, (recorder.cgroup.path / "cpu.stat").read_text().splitlines()))
        waits = recorder.folded("--comm=spinners", "--thread=spinner", "--kind=offcpu")

    # All threads of a throttled queue wait for the quota. The kernel counts that as queued too.
    throttled_us = int(kernel["throttled_usec"]) * THREADS_PER_CPU
    truth = {
        "throttled": throttled_us,
        "runqueue": own_answer(output)["queued"] / 1000 - throttled_us,
    }
    recorded = {reason: weight(waits, rf"\[wait:{reason}\]") for reason in truth}
    print(f"recorded {recorded} of {truth}")
    assert min(truth.values()) > 0.1 * sum(truth.values())
    # While threads start and end, a queue has fewer than all of them.
    assert recorded == pytest.approx(truth, abs=0.05 * sum(truth.values()))

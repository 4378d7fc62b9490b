"""A CPU quota on a machine with many CPUs. Only for a guest with 16."""

import os

import pytest
from paths import PROGRAMS
from recorder import Recorder, cgroup_mount
from weights import weight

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
        recorder.cgroup.run([PROGRAMS / "spinners", str(THREADS_PER_CPU), "20000"])
        kernel = dict(map(str.split, (recorder.cgroup.path / "cpu.stat").read_text().splitlines()))
        waits = recorder.folded("--comm=spinners", "--kind=offcpu")

    # All threads of a throttled queue wait for the quota; while one runs, the others wait for it.
    truth = {
        "throttled": int(kernel["throttled_usec"]) * THREADS_PER_CPU,
        "runqueue": int(kernel["usage_usec"]) * (THREADS_PER_CPU - 1),
    }
    recorded = {reason: weight(waits, rf"\[wait:{reason}\]") for reason in truth}
    print(f"recorded {recorded} of {truth}")
    assert min(truth.values()) > 0.25 * sum(truth.values())
    # Each thread's first wait is before its quota is known, and the daemon takes CPU time too.
    assert recorded == pytest.approx(truth, rel=0.1)

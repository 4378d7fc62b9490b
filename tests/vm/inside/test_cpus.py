"""CPUs that are possible, offline or idle, and the kernel's limits on perf events. Only for a guest
with 2 CPUs online, 8 offline and 128 possible."""

import contextlib
import os
from pathlib import Path

import pytest
from paths import PROGRAMS
from recorder import Recorder, wait_until
from weights import own_answer, weight

pytestmark = pytest.mark.in_guests

assert os.environ.get("LOOKBACK_GUEST") and os.environ.get("LOOKBACK_WHOLE_HOST")

CPUS = Path("/sys/devices/system/cpu")
SYSCTLS = Path("/proc/sys/kernel")
MIB = 1 << 20
KERNEL_FRAMES = 6


@contextlib.contextmanager
def setting(path, value):
    def written(text):
        """perf_event_max_stack is refused until the last daemon's programs have been freed."""
        with contextlib.suppress(OSError):
            return path.write_text(text)

    before = path.read_text()
    wait_until(lambda: written(str(value)), f"{path} is set")
    try:
        yield
    finally:
        wait_until(lambda: written(before), f"{path} is restored")


def on_cpu(cpu, *words):
    return ["taskset", "-c", *map(str, [cpu, *words])]


@pytest.fixture(scope="module")
def recorder():
    """At this rate the kernel throttles a timer after 10 samples without a tick; by default, after
    400. The tests and the daemon leave CPU 1 idle."""
    with (
        setting(SYSCTLS / "perf_event_max_sample_rate", 2500),
        setting(SYSCTLS / "perf_event_max_stack", KERNEL_FRAMES),
        contextlib.ExitStack() as stack,
    ):
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {0})
        yield stack.enter_context(Recorder())


@pytest.mark.may_skip
def test_cpus_that_are_only_possible_take_next_to_no_memory(recorder):
    if not os.uname().release.startswith("6.1."):
        pytest.skip("later kernels do not count an emulator's empty sockets as possible CPUs")
    assert (CPUS / "possible").read_text() == "0-127\n" and os.cpu_count() == 2
    status = recorder.status()
    # 128 CPUs would need over 100 MiB, and a per-CPU map of working memory alone 9.
    assert status["cost"]["map_bytes"] - status["files"]["table_capacity_bytes"] < 20 * MIB


def test_bursts_on_a_cpu_that_was_tickless_are_sampled(recorder):
    """A burst is over before a timer that is started at its first tick would fire."""
    output = recorder.cgroup.run(on_cpu(1, PROGRAMS / "cadence", 1, 200_000, 8000, 0, 60))
    true_us = own_answer(output)["job0"] / 1000
    recorded_us = weight(recorder.folded("--comm", "cadence", "--by", "thread"), "job0")
    print(f"bursts: {recorded_us} of {true_us:.0f} us")
    # An emulated CPU misses timer ticks whenever the host runs something else.
    assert recorded_us > 0.5 * true_us


def test_a_kernel_stack_that_was_cut_is_marked_and_names_no_bystander(recorder):
    assert f"kernel.perf_event_max_stack is {KERNEL_FRAMES}," in recorder.log
    # The timer that ends each nap interrupts the spinner.
    spinner = recorder.cgroup.start(on_cpu(1, "sh", "-c", "while :; do :; done"))
    napper = recorder.cgroup.start(on_cpu(1, PROGRAMS / "cadence", 1, 100_000, 0, 0, 10))
    napper.wait()
    spinner.kill()
    waits = recorder.folded("--pid", str(napper.pid), "--kind", "offcpu", "--wakers")
    assert weight(waits, r"clock_nanosleep[^;]*;\[omitted\];") > 0.5e6, waits
    assert not weight(waits, r"clock_nanosleep.*\bsh\b"), waits


def test_five_times_the_cpus_of_the_start_are_recorded(recorder):
    """One after the other, since an emulator with many is slow."""
    naps = []
    for cpu in range(2, 10):
        with setting(CPUS / f"cpu{cpu}/online", 1):
            naps.append(recorder.cgroup.start(on_cpu(cpu, "sleep", 0.5)))
            naps[-1].wait()
            if cpu == 9:
                wait_until(lambda: is_sampled(recorder, cpu), "the last CPU is sampled")
    waits = recorder.folded("--comm", "sleep", "--kind", "offcpu", "--by", "pid")
    for nap in naps:
        assert weight(waits, rf"\b{nap.pid}\b") > 0.49e6, waits


def is_sampled(recorder, cpu):
    recorder.cgroup.run(on_cpu(cpu, PROGRAMS / "shares", 300))
    return weight(recorder.folded("--comm", "shares"), ";_start;.*;main;")

"""At default settings, where thresholds rise, sampled waits add up to the workload's own sum."""

import math
import os
import re
import subprocess
from pathlib import Path

import pytest
from paths import PROGRAMS
from recorder import EMULATED, Recorder
from watching import FIRST, ask
from weights import SIGMAS, own_answer, weight

pytestmark = pytest.mark.in_guests

LOWEST_THRESHOLD_US, HIGHEST_THRESHOLD_US = 10_000, 640_000
LEVELS = 7


@pytest.fixture(scope="module")
def recorder():
    with Recorder() as started:
        yield started


def run_seen(recorder, program, first, words, prefix=()):
    """Gives the pid and the answer of a run whose files an earlier one has made known."""
    recorder.cgroup.run([PROGRAMS / program, *map(str, first)])
    recorder.settle()
    command = [*prefix, PROGRAMS / program, *map(str, words)]
    process = recorder.cgroup.start(command, stdout=subprocess.PIPE, text=True)
    return str(process.pid), own_answer(process.communicate()[0])


def estimate_error_us(waited_us, threads=1):
    """A threshold doubles only after three records, so it is at most a third of what the thread has
    waited. The stratum in which it stops, and each in which the threshold changes, is uncertain by
    half a threshold."""
    threshold = min(LOWEST_THRESHOLD_US + waited_us / threads / 3, HIGHEST_THRESHOLD_US)
    variance = sum((threshold / 2**level / 2) ** 2 for level in range(LEVELS))
    return SIGMAS * math.sqrt(threads * variance)


def stolen_us():
    """From all CPUs, by a hypervisor. A thread is then neither running nor waiting."""
    return int(Path("/proc/stat").read_text().split()[8]) * 1e6 / os.sysconf("SC_CLK_TCK")


def test_brief_threads_whose_thresholds_rise(recorder):
    # An emulator cannot keep up with as many wake-ups. The bound follows from their number.
    threads, rounds = (4, 8) if EMULATED else (50, 16)
    before = stolen_us()
    pid, truth = run_seen(recorder, "pollers", [2, 100, 1], [threads, 500, rounds])
    stolen = stolen_us() - before
    everyone, main = (recorder.folded("--kind=offcpu", key, pid) for key in ("--pid", "--tid"))
    waited_us = truth["waited"] / 1000
    error = estimate_error_us(waited_us, threads * rounds)
    assert -error - stolen <= weight(everyone) - weight(main) - waited_us <= error


def test_waits_below_a_raised_threshold_keep_their_wakers(recorder):
    """Each lasts several ticks, so most of their wake-ups are passed over by the count of those."""
    command = [PROGRAMS / "cadence", "8" if EMULATED else "32", "25000", "0", "700", "280"]
    recorder.cgroup.run(command)
    selected = ["--comm=cadence", "--reason=sleep", "--last=1h"]
    stacks = recorder.folded("--wakers", *selected)
    assert re.search(r"\b(40|80|160|320|640)(\.0)?ms", recorder.ask("folded", *selected).stderr)
    assert weight(stacks, r";\[timer\]$") > 0.9 * weight(stacks), stacks


def test_stall_among_short_waits_is_exact(recorder):
    # Fewer in an emulator, where each switch takes many times as long.
    pid, truth = run_seen(recorder, "stall", [2000], [20_000 if EMULATED else 300_000], FIRST)
    stacks = recorder.folded("--kind=offcpu", "--tid", pid)
    stalled = weight(stacks, ";main;slow_call;call;")
    assert stalled == pytest.approx(truth["slow_call"] / 1000, rel=0.02), stacks
    short_us = truth["short_calls"] / 1000
    recorded = weight(stacks, ";main;short_calls;")
    assert recorded == pytest.approx(short_us, abs=estimate_error_us(short_us))


@pytest.mark.alone
def test_the_time_to_wake_an_idle_cpu_is_not_time_on_the_run_queue(recorder):
    before = stolen_us()
    _, truth = run_seen(recorder, "rally", [100], [3000])
    stolen = stolen_us() - before
    lived_us, queued_us = truth["lived"] / 1000, truth["queued"] / 1000
    rows = ask(recorder, "top", "--last=1h", "--by=thread", "--tid", truth["tid"])["rows"]
    runnable, blocked, user, system = (
        sum(row[f"{part}_us"] for row in rows) for part in ("runnable", "blocked", "user", "system")
    )
    assert runnable == pytest.approx(queued_us, abs=0.02 * lived_us)
    assert 0.95 * lived_us - stolen < runnable + blocked + user + system < 1.02 * lived_us

    stacks = recorder.folded("--kind=offcpu", "--tid", str(truth["tid"]))
    assert weight(stacks) == pytest.approx(
        runnable + blocked, abs=estimate_error_us(weight(stacks))
    )

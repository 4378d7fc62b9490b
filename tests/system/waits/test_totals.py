"""A thread's time is all there, once, and under the right heading."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from paths import PROGRAMS
from recorder import EMULATED, HZ, SAMPLE_US, Recorder, cgroup_mount
from watching import FIRST, THRESHOLD_US, ask, names, record_for
from weights import sampling_error, weight

pytestmark = pytest.mark.in_guests

QUOTA = 0.2
PERIOD_US = 100_000
# Time that a hypervisor takes from a running thread has no samples.
STOLEN_SHARE = 0.05


@pytest.fixture(scope="module")
def recorder():
    """Its budget keeps the threshold at its lowest, so that a wait which is lost or counted twice
    shows. test_sampled_totals.py has the default."""
    with Recorder(window="1s", frequency=HZ, wait_budget=2000) as started:
        yield started


@pytest.fixture(scope="module")
def run(recorder):
    """The options that select a run of `lives`, and its output."""
    recorder.cgroup.run([PROGRAMS / "lives", "100"])
    recorder.settle()
    command = [*FIRST, PROGRAMS / "lives", "2100"]
    process = recorder.cgroup.start(command, stdout=subprocess.PIPE, text=True)
    output = process.communicate()[0]
    # An open window is rounded to microseconds anew for each query, and the tests compare queries.
    recorder.await_window_end()
    return ["--last", "1h", f"--pid={process.pid}"], output


@pytest.fixture(scope="module")
def selected(run):
    return run[0]


@pytest.fixture(scope="module")
def lives(recorder, selected, run):
    """By thread: how long it lived, and its stacks."""
    return {
        name: (int(us), recorder.folded("--kind=wall", "--tid", tid, *selected))
        for name, tid, us, _ in map(str.split, run[1].splitlines())
    }


@pytest.fixture(scope="module")
def tolerances_us(run):
    """By thread. Its running is sampled, and its short waits add up to within one threshold."""
    return {
        name: sampling_error(int(ran_us), SAMPLE_US) + STOLEN_SHARE * int(ran_us) + 2 * THRESHOLD_US
        for name, _, _, ran_us in map(str.split, run[1].splitlines())
    }


def running_us(stacks):
    return weight(stacks) - weight(stacks, r"\[wait:")


def test_wall_time_adds_up_to_each_threads_lifetime(lives, tolerances_us):
    assert len(lives) == 6
    for name, (lived_us, stacks) in lives.items():
        assert weight(stacks) == pytest.approx(lived_us, abs=tolerances_us[name]), (name, stacks)


def test_a_wait_across_windows_counts_once(recorder, selected, lives):
    lived_us, _ = lives["sleeper"]
    (wait,) = ask(recorder, "why", *selected, "--thread=sleeper", "--reason=sleep")["waits"]
    assert wait["count"] == 1 and not wait["longest_ongoing"]
    assert wait["total"] == pytest.approx(wait["longest_us"], abs=10)
    assert 0.9 * lived_us < wait["total"] <= lived_us


def test_so_does_one_that_ends_amid_interrupts(recorder):
    """One that comes between a thread's arrival and the hook moves the clock and its run time. That
    is rare, so it takes a crowd, and the timers of `lives`."""
    threads = 400
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    crowd = recorder.cgroup.start([PROGRAMS / "crowd", str(threads)], **pipes)
    assert crowd.stdout.readline()
    recorder.await_window_end()
    timers = recorder.cgroup.start([PROGRAMS / "lives", "1000"], stdout=subprocess.DEVNULL)
    crowd.communicate()
    timers.wait()
    recorder.await_window_end()
    # The last thread to exit may wait once more, to close the program's file.
    sleeps = "--kind=offcpu", "--reason=condition", "--match=futex_wait", f"--pid={crowd.pid}"
    groups = ask(recorder, "report", "--by=thread", "--limit=0", "--last=1h", *sleeps)["groups"]
    assert len(groups) > threads / 2
    assert not [group for group in groups if abs(group["total"] - group["longest_us"]) > 10]


def test_a_thread_that_changes_cpu_while_it_sleeps(recorder, selected, lives):
    (row,) = ask(recorder, "top", *selected, "--by=thread", "--thread=migrant")["rows"]
    assert row["migrations"] > row["voluntary_switches"] / 2 > 5
    assert weight(lives["migrant"][1], r"\[wait:pipe\]") == pytest.approx(
        row["blocked_us"], abs=5 * THRESHOLD_US
    )


def test_time_by_system_call(recorder, selected, lives):
    threads = "--thread=migrant,napper,sleeper"
    groups = ask(recorder, "report", "--by=syscall", threads, *selected)["groups"]
    totals = {group["syscall"]: group["total"] for group in groups}
    for call, callers in ("read", ["migrant"]), ("clock_nanosleep", ["napper", "sleeper"]):
        inside = sum(weight(lives[name][1], rf";{call};.*sys_{call}.*\[wait:") for name in callers)
        lived_us = sum(lives[name][0] for name in callers)
        assert lived_us / 2 < inside <= totals[call] <= lived_us + 2 * THRESHOLD_US


def test_idle_tasks_have_no_waits(recorder, run):
    stacks = recorder.folded("--kind=offcpu")
    assert stacks and not weight(stacks, r"^swapper|;do_idle_\[k\]")


def test_two_spinners_on_one_cpu_each_wait_for_it_half_the_time(lives, tolerances_us):
    for name, rival in ("spinner1", "spinner2"), ("spinner2", "spinner1"):
        (lived_us, stacks), (_, rivals) = lives[name], lives[rival]
        queued = weight(stacks, r"\[wait:runqueue\]")
        assert weight(stacks, r"\[wait:") - queued <= 2 * THRESHOLD_US, stacks
        # More, by whatever else gets that CPU.
        assert queued >= max(lived_us / 2, running_us(rivals)) - tolerances_us[name]
        assert running_us(stacks) == pytest.approx(running_us(rivals), abs=2 * tolerances_us[name])


def test_run_queue_time_is_put_down_to_who_had_the_cpus(recorder, selected):
    wait = ask(recorder, "why", *selected, "--thread=spinner1")["waits"][0]
    assert wait["reason"] == "runqueue" and "spin" in wait["frames"]
    assert any("spinner2" in names(user) for user in wait["cpus"]["users"])


@pytest.fixture
def limited(recorder):
    """sha1sum spins under a quota, with the weight to get all of it, and md5sum beside it."""
    inside, beside = (recorder.cgroup.path / name for name in ("limited", "neighbour"))
    inside.mkdir()
    beside.mkdir()
    legacy = None
    if "cpu" in (recorder.cgroup.path / "cgroup.controllers").read_text().split():
        (recorder.cgroup.path / "cgroup.subtree_control").write_text("+cpu")
        (inside / "cpu.max").write_text(f"{QUOTA * PERIOD_US:.0f} {PERIOD_US}")
        # A weight counts only among siblings, and the rest of the machine is beside the parent.
        for group in inside, recorder.cgroup.path:
            (group / "cpu.weight").write_text("10000")
    elif (cgroup_mount().parent / "cpu/cpu.cfs_quota_us").exists():
        legacy = Path(tempfile.mkdtemp(prefix="lookback-", dir=cgroup_mount().parent / "cpu"))
        (legacy / "cpu.cfs_quota_us").write_text(f"{QUOTA * PERIOD_US:.0f}")
        (legacy / "cpu.shares").write_text("102400")
    else:
        pytest.skip("the cpu controller is not enabled")

    spinners = [subprocess.Popen([p, "/dev/zero"]) for p in ("sha1sum", "md5sum")]
    try:
        for group, process in zip([inside, beside, legacy], spinners * 2):
            if group:
                (group / "cgroup.procs").write_text(str(process.pid))
        yield
    finally:
        for process in spinners:
            process.kill()
            process.wait()
        if legacy:
            os.rmdir(legacy)
        else:
            (recorder.cgroup.path / "cpu.weight").write_text("100")


@pytest.mark.may_skip
def test_over_its_quota_a_cgroup_is_throttled_and_no_neighbour_is_blamed(recorder, limited):
    # An emulator stands still while its host is busy, and one such pause must not decide this.
    during = record_for(recorder, 6 if EMULATED else 2)
    answer = ask(recorder, "why", "--comm=sha1sum", *during)
    wait = answer["waits"][0]
    assert wait["reason"] == "throttled" and not answer["time"]["blocked"]
    assert 0.5 < wait["total"] / sum(answer["time"].values()) < 1 - QUOTA / 2
    assert wait["cpus"]["cgroup"].endswith("/limited")
    assert [names(user) for user in wait["cpus"]["users"]] == [["sha1sum"]]
    assert "over the CPU quota of" in recorder.query("why", "--comm=sha1sum", *during)
    assert "throttled" not in ask(recorder, "why", "--comm=md5sum", *during)["reasons"]

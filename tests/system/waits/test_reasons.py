"""Each way to block has its reason, whether the wait is seen in progress or when it ends."""

import sys

import pytest
from binaries import compile_to
from paths import PROGRAMS, ROOT
from watching import ask, detailed_recorder, groups_at_rest, start_ready
from weights import weight

WAITERS = {
    "lock": "mutex timed_mutex pi_mutex read_lock write_lock flock record_lock",
    "condition": "condition semaphore",
    "child": "join child",
    "pipe": "pipe_read pipe_write",
    "network": "unix_read tcp_read tcp_write",
    "poll": "accept poll epoll eventfd",
    "sleep": "sleep waiters",
    "idle": "terminal",
    "fault": "fault",
}
REASONS = {name: reason for reason, names in WAITERS.items() for name in names.split()}
IDLE = {"condition", "child", "poll", "sleep", "idle"}
LOCKS = {"mutex", "timed_mutex", "read_lock", "write_lock"}

CONTENDERS = """
import threading, time
def spin():
    while time.thread_time() < 0.4: pass
threads = [threading.Thread(target=spin) for _ in range(2)]
for thread in threads: thread.start()
print(threads[0].native_id)
"""


@pytest.fixture(scope="module")
def recorder():
    with detailed_recorder() as started:
        yield started


@pytest.fixture(scope="module")
def waiters(recorder):
    process = start_ready(recorder, [PROGRAMS / "waiters", recorder.folder])
    return process, groups_at_rest(recorder, len(REASONS), "--pid", process.pid)


@pytest.mark.in_guests
def test_waits_in_progress(waiters):
    _, groups = waiters
    assert {name: group["reason"] for name, group in groups.items()} == REASONS
    for name in REASONS.keys() - {"waiters"}:
        stack = groups[name]["stack"]
        assert f"wait_{name}" in stack
        assert stack.count("schedule_[k]") <= 1, stack


@pytest.mark.in_guests
def test_only_a_mutex_has_an_owner(waiters):
    process, groups = waiters
    owners = {name: group["owner_tid"] for name, group in groups.items() if group["owner_tid"]}
    assert owners == dict.fromkeys(["mutex", "timed_mutex", "pi_mutex"], process.pid)


@pytest.mark.in_guests
def test_a_stopped_process(recorder, waiters):
    group = groups_at_rest(recorder, 1, "--comm=stopped")["stopped"]
    assert (group["reason"], group["state"]) == ("stopped", "T")


def test_selecting_by_reason(recorder, waiters):
    def threads(*words):
        groups = ask(recorder, "stacks", "--pid", waiters[0].pid, *words)["groups"]
        return {thread["name"] for group in groups for thread in group["threads"]}

    assert threads("--reason=pipe,fault") == {"pipe_read", "pipe_write", "fault"}
    assert threads("--no-idle") == {name for name in REASONS if REASONS[name] not in IDLE}


@pytest.mark.in_guests
def test_waits_that_end(recorder, waiters):
    """The last part of a wait, which has the waker, is described by other code than the rest."""
    process, _ = waiters
    process.kill()
    process.wait()
    stacks = recorder.folded("--pid", str(process.pid), "--wakers")
    for name, reason in REASONS.items():
        function = "main;pause" if name == "waiters" else f"wait_{name}"
        own = [stack for stack in stacks if f";{function};" in stack]
        assert any(f";[wait:{reason}];--;" in stack for stack in own), "\n".join([name, *own])


@pytest.mark.slow
@pytest.mark.parametrize(
    "source, flags",
    [
        ("locks.cc", []),
        ("locks.cc", ["-static", "-s"]),
        ("locks.rs", []),
        ("locks.rs", ["-Cstrip=symbols"]),
    ],
    ids=["c++", "c++ without names", "rust", "rust without names"],
)
def test_a_languages_locks_are_not_conditions(recorder, tmp_path, source, flags):
    program = compile_to(tmp_path / "locks", ROOT / "tests/programs/locks" / source, *flags)
    process, glibc = recorder.cgroup.start([program]), source.endswith(".cc")
    groups = groups_at_rest(recorder, 7 if glibc else 6, "--pid", process.pid)
    del groups["locks"]
    if "-Cstrip=symbols" in flags:  # its futex is a counter, just as a condition's
        del groups["write_lock"]
    for name, group in groups.items():
        assert group["reason"] == ("lock" if name in LOCKS else "condition"), (name, group)
        assert group["owner_tid"] == (process.pid if glibc and "mutex" in name else None), name


@pytest.mark.slow
def test_pythons_global_lock_is_a_lock(recorder):
    recorder.cgroup.run([sys.executable, "-c", CONTENDERS.replace("0.4", "0.05")])
    recorder.settle()
    tid = recorder.cgroup.run([sys.executable, "-c", CONTENDERS]).strip()
    stacks = recorder.folded("--kind=offcpu", "--tid", tid)
    assert weight(stacks, r"\[wait:lock\]") > 10 * weight(stacks, r"\[wait:condition\]")

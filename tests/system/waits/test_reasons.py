"""Each way to block has its reason, whether the wait is seen in progress or when it ends."""

import sys

import pytest
from binaries import compile_to
from paths import PROGRAMS, ROOT
from watching import ask, groups_at_rest, names, start_ready
from weights import weight

WAITERS = {
    "lock": "mutex timed_mutex pi_mutex robust_mutex own_lock read_lock write_lock flock "
    "record_lock",
    "condition": "condition semaphore latch barrier",
    "child": "join child",
    "pipe": "pipe_read pipe_write",
    "network": "unix_read tcp_read tcp_write",
    "poll": "accept poll epoll eventfd io_uring aio",
    "sleep": "sleep waiters",
    "idle": "terminal",
    "fault": "fault",
}
REASONS = {name: reason for reason, threads in WAITERS.items() for name in threads.split()}
IDLE = {"condition", "child", "poll", "sleep", "idle"}
LOCKS = {"mutex", "timed_mutex", "read_lock", "write_lock"}

SOURCES = ROOT / "tests/programs/locks"

CONTENDERS = """
import threading, time
def spin():
    while time.thread_time() < 0.4: pass
threads = [threading.Thread(target=spin) for _ in range(2)]
for thread in threads: thread.start()
print(threads[0].native_id)
"""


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
    assert owners == dict.fromkeys(
        ["mutex", "timed_mutex", "pi_mutex", "robust_mutex"], process.pid
    )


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


def groups_of(recorder, program, threads):
    """By name, the threads that the program starts. It must start these."""
    process = recorder.cgroup.start([program])
    try:
        groups = groups_at_rest(recorder, len(threads.split()) + 1, "--pid", process.pid)
    finally:
        process.kill()
        process.wait()  # A sleep is recorded once its thread runs again.
    del groups[program.name]
    assert sorted(groups) == sorted(threads.split())
    return process.pid, groups


def check_reasons(groups):
    reasons = {name: group["reason"] for name, group in groups.items()}
    others = {"join": "child"} | dict.fromkeys(LOCKS, "lock")
    assert reasons == {name: others.get(name, "condition") for name in groups}, groups


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "-static -s"])
def test_the_locks_of_cpp(recorder, tmp_path, flags):
    program = compile_to(tmp_path / "locks", SOURCES / "locks.cc", *flags.split())
    threads = "mutex timed_mutex read_lock write_lock condition channel join"
    pid, groups = groups_of(recorder, program, threads)
    check_reasons(groups)
    for name, group in groups.items():
        assert group["owner_tid"] == (pid if "mutex" in name else None), name


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-g", "-Csymbol-mangling-version=v0", "-Cstrip=symbols"])
def test_the_locks_of_rust(recorder, tmp_path, flag):
    program = compile_to(tmp_path / "locks", SOURCES / "locks.rs", *{flag} - {"-g"})
    threads = "mutex read_lock write_lock condition notified timed_condition channel"
    _, groups = groups_of(recorder, program, threads)
    assert not any(group["owner_tid"] for group in groups.values())
    if "strip" in flag:  # its futex is a counter, just as a condition's
        del groups["write_lock"]
    check_reasons(groups)


def test_the_locks_of_glib(recorder, tmp_path):
    program = compile_to(tmp_path / "glib", SOURCES / "glib.c", "-l:libglib-2.0.so.0")
    _, groups = groups_of(recorder, program, "mutex signalled0 signalled1 signalled2 signalled3")
    check_reasons(groups)
    waits = ask(recorder, "why", "--comm=glib")["waits"]
    assert [names(w) for w in waits if w["reason"] in ("lock", "condition")] == [["mutex"]]


@pytest.mark.slow
def test_the_locks_of_abseil(recorder, tmp_path):
    libraries = "-labsl_synchronization", "-labsl_time"
    program = compile_to(tmp_path / "abseil", SOURCES / "abseil.cc", *libraries)
    threads = "mutex read_lock notification timed_notice await counter condition"
    check_reasons(groups_of(recorder, program, threads)[1])
    waits = ask(recorder, "why", "--comm=abseil", "--reason=lock")["waits"]
    assert sorted(map(names, waits)) == [["mutex"], ["read_lock"]]


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "-static", "-static -s"])
def test_musls_conditions_and_joins_are_not_locks(recorder, tmp_path, flags):
    source = SOURCES / "musl.c"
    program = compile_to(tmp_path / "musl", source, *flags.split(), compiler="musl-gcc")
    _, groups = groups_of(recorder, program, "mutex condition join")
    if "-s" in flags.split():
        assert {group["reason"] for group in groups.values()} == {"condition"}
    else:
        check_reasons(groups)


@pytest.mark.slow
def test_pythons_global_lock_is_a_lock(recorder):
    recorder.introduce([sys.executable, "-c", CONTENDERS.replace("0.4", "0.05")])
    tid = recorder.cgroup.run([sys.executable, "-c", CONTENDERS]).strip()
    stacks = recorder.folded("--kind=offcpu", "--tid", tid)
    assert weight(stacks, r"\[wait:lock\]") > 10 * weight(stacks, r"\[wait:condition\]")

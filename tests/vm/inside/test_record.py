"""`lookback record` where it needs a machine of its own: kprobes, the whole host, and perf."""

import os
import re
import resource
import subprocess

import pytest
from compilers import COMPILERS, client_path
from paths import PROGRAMS
from recording import Recording
from weights import weight, whole_share

pytestmark = pytest.mark.in_guests

CALLERS = PROGRAMS / "callers"


def test_tracepoints_have_the_counts_of_perf_stat(tmp_path):
    """Both watch one process, which sleeps before and after it is told to go."""
    events = ["sched:sched_switch", "syscalls:sys_enter_getppid", "raw_syscalls:sys_enter"]
    events += ["exceptions:page_fault_user"]
    script = """import os, sys, time
def say(word): print(word, flush=True); sys.stdin.readline()
say("ready")
for i in range(6000): os.getppid(); i % 100 or time.sleep(0.001); i % 500 or bytearray(1 << 18)
say("done")"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(["python3", "-Sc", script], **pipes) as target:
        assert target.stdout.readline() == "ready\n"
        recording = Recording(tmp_path).attach("-e", ",".join(events), "-p", str(target.pid))
        # perf counts for as long as this command runs.
        go = f"echo >/proc/{target.pid}/fd/0; read done </proc/{target.pid}/fd/1;"
        go += f" until grep -q pipe_read /proc/{target.pid}/wchan; do sleep 0.1; done"
        perf = [
            "perf",
            "stat",
            "-x,",
            "-e",
            ",".join(events),
            "-p",
            str(target.pid),
            "sh",
            "-c",
            go,
        ]
        printed = subprocess.run(perf, capture_output=True, text=True, check=True).stderr
        recording.stop()
    counts = {event: int(count) for count, event in re.findall(r"^(\d+),,([^,]+),", printed, re.M)}
    assert counts["syscalls:sys_enter_getppid"] == 6000 and counts["sched:sched_switch"] > 60
    assert {event: weight(recording.folded("--kind", event)) for event in events} == counts
    assert recording.figure("context switches") == counts["sched:sched_switch"]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_sort_of_event_on_the_whole_host(tmp_path, compiler):
    events = {"kprobe:__task_pid_nr_ns": r";counted;syscall;.*;__task_pid_nr_ns_\[k\]$"}
    events[f"uprobe:{CALLERS}:counted"] = ";counted$"
    events["syscalls:sys_enter_getppid"] = ";counted;syscall$"
    events["raw_syscalls:sys_exit"] = ";counted;syscall;(?!.*(traceiter|perf_trace|bpf_))"
    recording = Recording(tmp_path, client_path(compiler))
    with subprocess.Popen([CALLERS, "1", "0", "wait"], stdin=subprocess.PIPE) as indexed:
        recording.run("-a", "-e", ",".join([*events, "alloc,brk,mmap"]), CALLERS, "2", "200")
        indexed.stdin.close()
    for event, pattern in events.items():
        stacks = recording.folded("--kind", event, "--comm", "callers", "--thread", "*")
        assert weight(stacks, pattern) == 400, f"{event}: {stacks}"
    assert whole_share(recording.folded("--kind", "alloc", "--comm", "callers")) == 1
    growth = recording.folded("--kind", "mmap", "--comm", "callers")
    stack_bytes = resource.getrlimit(resource.RLIMIT_STACK)[0]
    assert weight(growth, ";pthread_create;.*mprotect") == 2 * stack_bytes, growth


def test_threads_that_preempt_each_other_lose_no_calls(tmp_path):
    """They share a CPU with the daemon, and spend most of their time in the probes."""
    events = ["syscalls:sys_enter_getppid", "syscalls:sys_exit_getppid", "raw_syscalls:sys_exit"]
    events += ["kprobe:__task_pid_nr_ns"]
    recording = Recording(tmp_path)
    pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, {0})}
    recording.run("-e", ",".join(events), CALLERS, "6", "4000", **pinned)
    counts = {e: weight(recording.folded("--kind", e), ";counted;syscall") for e in events}
    assert counts == dict.fromkeys(events, 24_000), recording.stderr


def test_a_function_that_the_kernel_guards_is_refused(tmp_path):
    recording = Recording(tmp_path).run("-e", "kprobe:exc_int3", "true", status=1)
    assert "the kernel refuses to probe it" in recording.stderr and not recording.store.exists()

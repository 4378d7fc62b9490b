"""`record -e` with tracepoints and probes: exact counts, and refusals that say why."""

import re
import subprocess
from pathlib import Path

import pytest
from binaries import compile_to
from paths import LOOKBACK, PROGRAMS
from recorder import wait_until
from recording import Recording
from weights import SIGMAS, weight, whole_share

CALLERS = PROGRAMS / "callers"
UPROBE = f"uprobe:{CALLERS}:counted"
SYSCALL = "syscalls:sys_enter_getppid"


@pytest.mark.in_guests
def test_a_function_called_400_times_has_the_count_400(tmp_path):
    recording = Recording(tmp_path).run("-e", UPROBE, "-e", SYSCALL, CALLERS, "2", "200")
    for event in UPROBE, SYSCALL:
        stacks = recording.folded("--kind", event)
        assert weight(stacks) == recording.figure(event) == 400 and whole_share(stacks) == 1
        assert weight(stacks, ";run;often;counted") == 300
        assert weight(stacks, ";run;seldom;counted") == 100
    answer = recording.json("report")
    assert (answer["kind"], answer["unit"], answer["total"]) == (UPROBE, "calls", 400)


def test_the_calls_of_a_commands_descendants_all_count(tmp_path):
    script = f"for i in 1 2 3 4; do {CALLERS} 1 50 & (env {CALLERS} 1 50; true); done; wait"
    recording = Recording(tmp_path).run("-e", UPROBE, "sh", "-c", script)
    assert weight(recording.folded(), "^callers;.*;run;") == 400
    assert "warning" not in recording.stderr


def test_another_process_is_neither_counted_nor_probed(tmp_path):
    with subprocess.Popen([CALLERS, "1", "10000000000"]) as other:
        try:
            script = f"{CALLERS} 1 400; cat /proc/{other.pid}/maps"
            recording = Recording(tmp_path).run("-e", UPROBE, "-e", SYSCALL, "sh", "-c", script)
        finally:
            other.kill()
    assert weight(recording.folded()) == 400
    assert weight(recording.folded("--kind", SYSCALL), "^callers;") == 400
    assert "[stack]" in recording.stdout and "[uprobes]" not in recording.stdout


def test_past_the_budget_totals_are_exact_and_shares_unbiased(tmp_path):
    """The program's cycle of four calls is in step with any power of two."""
    calls = 2_000_000
    recording = Recording(tmp_path).run("-e", SYSCALL, CALLERS, "3", str(calls))
    threads = recording.json("report", "--by", "thread")["groups"]
    assert [thread["total"] for thread in threads] == [calls] * 3
    assert sum(thread["count"] for thread in threads) < 3 * calls / 10
    # The threshold doubles after 4,096 stacks, so half of the calls rest on that many at least, and
    # random gaps double the variance.
    error = SIGMAS * (2 * 0.25 * 0.75 / 4096) ** 0.5
    assert weight(recording.folded(), ";seldom;") / (3 * calls) == pytest.approx(0.25, abs=error)
    steps = recording.json("timeline", "--step", "100ms")["steps"]
    assert sum(step["total"] or 0 for step in steps) == 3 * calls


def test_a_rare_caller_keeps_its_calls_after_a_busy_one(tmp_path):
    script = """import os
def busy():
    for i in range(300000): os.getppid()
def rare():
    for i in range(20): os.getppid()
busy(); rare()"""
    recording = Recording(tmp_path).run("-e", SYSCALL, "/usr/bin/python3", "-Sc", script)
    stacks = recording.folded()
    assert (weight(stacks, r";busy \("), weight(stacks, r";rare \(")) == (300000, 20)
    assert "the totals are exact" in recording.stderr


def test_an_exception_passes_a_function_that_is_probed_in_several_processes(tmp_path):
    source = tmp_path / "thrower.cc"
    source.write_text(
        'extern "C" __attribute__((noipa)) void fail() { throw 1; }\n'
        "int main() { for (int i = 0; i < 10; i++) try { fail(); } catch (int) {} }\n"
    )
    program = compile_to(tmp_path / "thrower", source)
    script = f"{program} && {program} && true"
    recording = Recording(tmp_path).run("-e", f"uprobe:{program}:fail", "sh", "-c", script)
    assert weight(recording.folded()) == 20


def test_a_program_that_another_thread_execs_is_probed(tmp_path):
    script = f"""import os, threading
threading.Thread(target=os.execv, args=["{CALLERS}", ["callers", "1", "10000000000"]]).start()"""
    words = ["-e", UPROBE, "-d", "3s", "/usr/bin/python3", "-Sc", script]
    assert weight(Recording(tmp_path).run(*words).folded(), ";counted$")


def test_a_process_without_its_main_thread_is_said_to_have_no_probes(tmp_path):
    source = tmp_path / "headless.c"
    source.write_text(
        "#include <pthread.h>\n#include <unistd.h>\n"
        "void *run(void *none) { pause(); return none; }\n"
        "int main(void) { pthread_t other; pthread_create(&other, 0, run, 0); pthread_exit(0); }\n"
    )
    with subprocess.Popen([compile_to(tmp_path / "headless", source)]) as process:
        try:
            status = Path(f"/proc/{process.pid}/status")
            wait_until(lambda: "zombie" in status.read_text(), "its main thread has ended")
            words = ["-e", "uprobe:libc:pause", "-d", "100ms", "-p", str(process.pid)]
            assert "only -a can probe" in Recording(tmp_path).run(*words).stderr
        finally:
            process.kill()


def test_a_tracepoint_has_the_kernels_stack_and_needs_no_mounted_tracefs(tmp_path):
    inner = f"umount -qat tracefs,debugfs; {LOOKBACK} record -e sched:sched_process_fork -o store"
    inner += " sh -c 'for i in 1 2 3; do /bin/true; done; ! grep tracefs /proc/mounts'"
    subprocess.run(["unshare", "--mount", "sh", "-c", inner], cwd=tmp_path, check=True)
    stacks = Recording(tmp_path).folded()
    assert weight(stacks) == weight(stacks, r"^sh;.*;v?fork;.*;kernel_clone_\[k\]$") == 4, stacks


def test_a_library_is_found_by_its_name_and_a_function_by_its_demangled_one(tmp_path):
    source = tmp_path / "shop.cc"
    source.write_text(
        "#include <unistd.h>\n"
        "namespace shop { __attribute__((noipa)) int total(int) { return 1; }\n"
        "__attribute__((noipa)) int total(double) { return getuid(); } }\n"
        "int main() { shop::total(1); shop::total(1.0); shop::total(2.0); }\n"
    )
    program = compile_to(tmp_path / "shop", source)
    events = {"uprobe:shop:shop::total": 3, "uprobe:libc:getuid": 2, "uprobe:c:getuid": 2}
    recording = Recording(tmp_path).run("-e", ",".join(events), program, cwd=tmp_path)
    assert {event: weight(recording.folded("--kind", event)) for event in events} == events


@pytest.mark.slow
def test_a_stripped_go_program_is_probed_by_its_own_names(tmp_path):
    source = tmp_path / "count.go"
    source.write_text(
        "package main\n//go:noinline\nfunc counted(i int) int { return i + 1 }\n"
        "func main() { for i := 0; i < 400; i = counted(i) {} }\n"
    )
    program = compile_to(tmp_path / "count", source, "-ldflags=-s -w")
    recording = Recording(tmp_path).run("-e", f"uprobe:{program}:main.counted", program)
    assert weight(recording.folded(), ";main.main;main.counted$") == 400


@pytest.mark.parametrize(
    "event, message",
    [
        ("sched:sched_swich", "did you mean sched:sched_switch?"),
        ("sched_switch", "did you mean sched:sched_switch?"),
        ("aloc", "did you mean alloc?"),
        ("leak", "-e alloc records"),
        ("cycles", "no such event (see lookback record --list"),
        ("kprobe:vfs_raed", "did you mean kprobe:vfs_read?"),
        ("uprobe:libc:getadrinfo", "did you mean uprobe:libc:getaddrinfo?"),
        ("lock:contention_begin", "could deadlock"),
        ("kprobe:_raw_spin_lock_irqsave", "could deadlock"),
        ("kprobe:htab_map_update_elem", "could recurse"),
        ("kprobe:bpf_get_stack", "could recurse"),
        ("exceptions:page_fault_kernel", "could recurse"),
        ("uprobe:libc:strlen", "only chooses the function's code"),
        ("uprobe:libc", "write uprobe:FILE:FUNCTION"),
        ("uprobe:/nonexistent:main", "cannot open /nonexistent"),
        ("uprobe:/dev/zero:main", "not a regular file"),
        ("uprobe:/etc/passwd:main", "no program or library"),
        (
            ",".join(
                f"uprobe:libc:{f}" for f in "dup dup2 dup3 kill nice pipe read sync time".split()
            ),
            "at most 8",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_an_event_is_refused_with_the_reason_and_nothing_runs(tmp_path, event, message):
    recording = Recording(tmp_path).run("-e", event, "echo", "ran", status=2)
    assert message in recording.stderr and len(recording.stderr.splitlines()) == 1
    assert not recording.stdout and not recording.store.exists()


def listed(*words):
    return subprocess.check_output([LOOKBACK, "record", "--list", *words], text=True).splitlines()


def test_the_list_has_what_can_be_recorded():
    everything = [line.split()[0] for line in listed()]
    assert {"alloc", "brk", "mmap", "sched:sched_switch", SYSCALL} <= set(everything)
    assert not [event for event in everything if re.match("lock:|nmi:", event)]
    assert listed("sched:*_switch") == ["sched:sched_switch"] and SYSCALL in listed("getppid")
    assert listed(f"uprobe:{CALLERS}:count*") == [UPROBE]
    assert "kprobe:vfs_read" in listed("kprobe:vfs_*") and not listed("kprobe:_raw_spin*")

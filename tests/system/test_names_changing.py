"""No name is stale or missing when a process ends, or changes its code, under the real daemon."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections import Counter

import pytest
from binaries import compile_to, tool
from recorder import Recorder, wait_until
from weights import user_frames, weight

WORKS = {"first", "second"}


@pytest.fixture(scope="module")
def recorder():
    with Recorder(window="1s", frequency=499) as recorder:
        yield recorder


def build(path, work, *flags):
    return compile_to(path, "steps.c", "-g0", f"-DWORK={work}", *flags)


def library(path, work):
    return build(path, work, "-shared", "-fPIC", "-Wl,-Bsymbolic")


def start(recorder, *command):
    return recorder.cgroup.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run(recorder, *command):
    """The pid and the address of each piece of work."""
    output = recorder.cgroup.run(command, stdin=subprocess.DEVNULL)
    return [tuple(line.split()[1:]) for line in output.splitlines() if line != "reaped"]


@contextlib.contextmanager
def daemon_too_late(recorder):
    """The kernel goes on sampling, and the daemon hears of it afterwards."""
    os.kill(recorder.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(recorder.pid, signal.SIGCONT)


def leaves_of(recorder, pid, work):
    recorder.settle()
    leaves = Counter()
    stacks = recorder.folded(f"--pid={pid}", f"--thread={work}", "--count=samples")
    for stack, count in stacks.items():
        leaves[(user_frames(stack) or [""])[-1]] += count
    assert leaves.total() > 20
    return leaves


def assert_named(recorder, pid, *works):
    """The rest of each one's time goes to reading the clock."""
    for work in works:
        leaves = leaves_of(recorder, pid, work)
        assert leaves[work] > leaves.total() / 2 and set(leaves) & WORKS == {work}, leaves


def test_program_that_exited_before_its_file_was_read_has_its_leaves_named(recorder, tmp_path):
    program = build(tmp_path / "steps", "first")
    with daemon_too_late(recorder):
        ((pid, _),) = run(recorder, program, "work")
        time.sleep(1.5)  # The window's end is then the first thing that it sees to.
    assert_named(recorder, pid, "first")
    stacks = recorder.folded(f"--pid={pid}")
    assert weight(stacks, r";\[truncated\];first\b") == weight(stacks, r";first\b")

    ((pid, _),) = run(recorder, program, "work")
    stacks = recorder.folded(f"--pid={pid}")
    assert weight(stacks, r";main;take_steps;work;first\b") > weight(stacks) / 2, stacks


def test_program_that_exited_and_was_replaced_takes_no_name_from_the_new_one(recorder, tmp_path):
    program, newer = build(tmp_path / "steps", "first"), build(tmp_path / "newer", "second")
    with daemon_too_late(recorder):
        ((pid, _),) = run(recorder, program, "work")
        newer.rename(program)
    leaves = leaves_of(recorder, pid, "first")
    assert weight(leaves, r"^\[steps\+0x\w+\]$") > leaves.total() / 2, leaves
    assert not set(leaves) & WORKS


def test_program_that_exited_in_a_container_is_found_through_its_parent(recorder, tmp_path):
    build(tmp_path / "steps", "first", "-static")
    build(tmp_path / "parent", "second", "-static")
    with daemon_too_late(recorder):
        steps = "child 0 exec /steps work".split()
        parent = start(recorder, "chroot", tmp_path, "/parent", *steps)
        _, pid, _ = parent.stdout.readline().split()
        assert parent.stdout.readline() == "reaped\n"
    assert_named(recorder, pid, "first")
    parent.communicate()


def test_deleted_program_whose_main_thread_has_exited(recorder, tmp_path):
    program = build(tmp_path / "steps", "first")
    with daemon_too_late(recorder):
        process = start(recorder, program, "end-main", "work", "pause")
        process.stdout.readline()
        program.unlink()
    assert "zombie" in tool("grep", "State", f"/proc/{process.pid}/status")
    assert_named(recorder, process.pid, "first")
    waits = recorder.folded(f"--pid={process.pid}", "--kind=offcpu")
    assert weight(waits, r";take_steps;.*read.*\[wait:pipe\]") > 0, waits
    process.communicate()


def test_deleted_program_that_was_first_seen_in_a_thread_that_has_exited(recorder, tmp_path):
    program = build(tmp_path / "steps", "first")
    with daemon_too_late(recorder):
        process = start(recorder, program, "work", "end-main", "work", "pause")
        process.stdout.readline(), process.stdout.readline()
        program.unlink()
    assert_named(recorder, process.pid, "first")
    process.communicate()


def test_exec_of_another_program_at_the_same_address(recorder, tmp_path):
    first, second = (build(tmp_path / work, work, "-no-pie") for work in sorted(WORKS))
    before, after = run(recorder, first, "work", "exec", second, "work")
    assert before == after
    assert_named(recorder, before[0], *WORKS)


def test_late_library_and_another_at_its_address(recorder, tmp_path):
    first, second = (library(tmp_path / f"{work}.so", work) for work in sorted(WORKS))
    steps = ["work", *["library", first, "library", second] * 2]
    (pid, _), *in_libraries = run(recorder, build(tmp_path / "steps", "early"), *steps)
    assert len(set(in_libraries)) == 1
    assert_named(recorder, pid, *WORKS)

    steps = "library", first, "library", second
    (pid, _), _ = run(recorder, tmp_path / "steps", *steps)
    stacks = recorder.folded(f"--pid={pid}")
    for work in WORKS:
        whole = weight(stacks, rf";_start;.*;main;take_steps;work;{work}\b")
        assert whole == weight(stacks, rf";{work}\b") > 0, stacks


def test_pid_that_is_used_again(recorder, tmp_path):
    first, second = (build(tmp_path / work, work, "-no-pie") for work in sorted(WORKS))
    (before,) = run(recorder, first, "work")
    assert run(recorder, second, "child", before[0], "work") == [before]
    assert_named(recorder, before[0], *WORKS)


def test_containers_that_run_at_once_on_overlays_of_one_image(recorder, tmp_path):
    """One has written its own program over the image's."""
    build(tmp_path / "image/steps", "first", "-static")
    build(tmp_path / "second/steps", "second", "-static")
    processes = {}
    for work in WORKS:
        layer, merged = tmp_path / work, tmp_path / f"{work}.merged"
        layer.mkdir(exist_ok=True)
        merged.mkdir()
        mount = f"mount -t overlay overlay -o lowerdir={layer}:{tmp_path}/image {merged}"
        script = f"{mount} && exec chroot {merged} /steps work pause"
        processes[work] = start(recorder, "unshare", "--mount", "sh", "-c", script)
    for work, process in processes.items():
        process.stdout.readline()
        assert_named(recorder, process.pid, work)
    for process in processes.values():
        process.communicate()


@pytest.mark.parametrize("hidden", ["hidden", r"\[neighbours\+0x\w+\]"], ids=["whole", "stripped"])
def test_no_function_takes_the_name_next_door(recorder, tmp_path, hidden):
    program = compile_to(tmp_path / "neighbours", "neighbours.c", "-rdynamic")
    if hidden != "hidden":
        tool("strip", program)
    recorder.introduce([program, "50"])
    process = start(recorder, program, "200")
    assert process.wait() == 0

    stacks = recorder.folded(f"--pid={process.pid}")
    for leaf in hidden, "sizeless":
        assert weight(stacks, f";main;ends_in_call;never_returns;{leaf}(;|$)") > 0, stacks
    assert not [stack for stack in stacks if re.search(";(exported|next_door)", stack)]


def assert_descends(recorder, program, depth, callers):
    ((pid, _),) = run(recorder, program, "descend", str(depth))
    stacks = recorder.folded(f"--pid={pid}")
    assert weight(stacks, rf"{callers};work;first\b") == weight(stacks, r";first\b") > 0


def test_recursion_is_whole_up_to_the_limit_and_then_keeps_its_leaf_end(recorder, tmp_path):
    program = build(tmp_path / "steps", "first")
    run(recorder, program, "work")
    recorder.settle()
    assert_descends(recorder, program, 300, r";_start;.*;main;take_steps(;descend){300}")
    assert_descends(recorder, program, 5000, r"^\w+;\[truncated\](;descend){300,}")
    wait_until(lambda: recorder.status()["stacks"]["too_deep"], "status counts them")

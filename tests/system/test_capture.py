"""What the real daemon records of workloads that know their own answer."""

import os
import re
import subprocess
import sys
import time

import pytest
from paths import PROGRAMS, ROOT
from recorder import EMULATED, HZ, SAMPLE_US, Recorder, wait_until
from weights import own_answer, sampling_error, weight, whole_share
from witness import await_windows

MAIN = ";_start;__libc_start_main;[^;]*;"


def run_seen(recorder, command, first):
    """Run `first`, so that the files are known, then `command`. Gives its pid and output."""
    recorder.cgroup.run(first)
    recorder.settle()
    process = recorder.cgroup.start(command, stdout=subprocess.PIPE, text=True)
    output = process.communicate()[0]
    assert process.returncode == 0
    return str(process.pid), output


@pytest.fixture(scope="module")
def shares(recorder):
    program = PROGRAMS / "shares"
    pid, output = run_seen(recorder, [program, "2500"], [program, "300"])
    truth_us = {path: ns / 1000 for path, ns in own_answer(output).items()}
    return truth_us.pop("total"), truth_us, recorder.folded("--pid", pid, "--comm", "shares")


@pytest.mark.in_guests
def test_each_function_has_its_share_under_the_right_callers(shares):
    total_us, truth_us, stacks = shares
    for path, true_us in truth_us.items():
        expected = true_us / total_us * weight(stacks)
        recorded = weight(stacks, f"^shares{MAIN}{path}(?!;lex)")
        assert recorded == pytest.approx(expected, abs=sampling_error(expected, SAMPLE_US)), stacks
    assert whole_share(stacks) >= 0.97, stacks


def test_the_total_is_the_cpu_clock(shares):
    total_us, _, stacks = shares
    assert weight(stacks) == pytest.approx(total_us, rel=0.05)


def children_seconds():
    return os.times().children_user + os.times().children_system


def test_stock_programs_have_whole_stacks(recorder):
    source = ROOT / "daemon/lib/base/table.c"
    compile_one = f"gcc -O2 -D_GNU_SOURCE -I{ROOT}/daemon/lib -c {source} -o /dev/null"
    work = "import json, re\nfor i in range(100000): re.sub('a', 'b', json.dumps({'a': [i] * 9}))"
    scripts = {
        "xz": "head -c 2500000 /usr/bin/python3 | xz >/dev/null",
        "python3": f'/usr/bin/python3 -c "{work}"',
        "gcc,cc1,as": f"for i in $(seq 10); do {compile_one}; done",
    }
    for names, script in scripts.items():
        recorder.cgroup.run(["sh", "-c", script])
        recorder.settle()
        before = recorder.folded("--comm", names)
        # The same CPU time on a machine of any speed.
        enough_s = children_seconds() + 400 * SAMPLE_US / 1e6
        while children_seconds() < enough_s:
            recorder.cgroup.run(["sh", "-c", script])
        stacks = recorder.folded("--comm", names)
        later = {stack: value - before.get(stack, 0) for stack, value in stacks.items()}
        assert weight(later) > 200 * SAMPLE_US
        assert whole_share(later) >= 0.97, names


def test_the_function_that_touches_a_gigabyte_leads_the_faults(recorder):
    program = PROGRAMS / "toucher"
    pid, output = run_seen(recorder, [program, "1024"], [program, "100"])
    stacks = recorder.folded("--kind=faults", "--pid", pid)
    assert re.search(f"{MAIN}main;touch_much", max(stacks, key=stacks.get))
    expected = own_answer(output)["touch_much"]
    assert weight(stacks, ";touch_much") == pytest.approx(expected, rel=0.1)


def test_exec_and_exit_have_kernel_frames_alone_and_are_not_truncated(recorder):
    (recorder.folder / "brief").symlink_to("/bin/true")
    recorder.cgroup.run(
        ["sh", "-c", "for i in $(seq 1000); do $0; done", recorder.folder / "brief"]
    )
    stacks = recorder.folded("--comm", "brief")
    for function in "load_elf_binary", "exit_mmap":
        inside = [stack for stack in stacks if f";{function}_[k]" in stack]
        assert inside
        assert all(frame.endswith("_[k]") for s in inside for frame in s.split(";")[1:]), inside


def test_the_profilers_own_frames_are_left_out(recorder):
    """The kernel stacks of a wait and of its waker are taken inside the programs."""
    program = PROGRAMS / "stall"
    pid, _ = run_seen(recorder, [program, "50000"], [program, "2000"])
    stacks = recorder.folded("--kind=offcpu", "--wakers", "--tid", pid, "--match=^slow_call$")
    assert weight(stacks, r";schedule_\[k\];\[wait:\w+\];--;try_to_wake_up_\[w\];") > 0, stacks
    assert not weight(stacks, "bpf_|__traceiter_|kprobe"), stacks


def windows_of(recorder):
    """The weights of each stored window, as zstdcat reads them."""
    files = sorted((recorder.state_dir / "profiles/offcpu").glob("*.folded.zst"))
    texts = [subprocess.check_output(["zstdcat", path], text=True) for path in files]
    return [{s: int(n) for s, n in (x.rsplit(" ", 1) for x in t.splitlines())} for t in texts]


@pytest.mark.in_guests
def test_a_thread_blocked_since_before_the_start_is_in_every_window():
    recorder = Recorder(window="1s")
    (recorder.folder / "napper").symlink_to(sys.executable)
    script = "import time; print(flush=True); time.sleep(9999)"
    napper = recorder.cgroup.start(
        [recorder.folder / "napper", "-c", script], stdout=subprocess.PIPE
    )
    napper.stdout.readline()
    wait_until(lambda: "nanosleep" in open(f"/proc/{napper.pid}/wchan").read(), "it sleeps")
    with recorder:
        stack = rf"^napper{MAIN}Py_BytesMain;.*clock_nanosleep;.*schedule_\[k\];\[wait:sleep\]$"
        wait_until(lambda: weight(recorder.folded("--kind=offcpu"), stack), "it has its stack")
        # An emulator needs a second for each of the host's files, so its first windows lack names.
        first_named = -2 if EMULATED else 0
        await_windows(recorder, 3)
        recording_s = recorder.poll()["recording_s"]
        recorder.stop()
        stopped_ns = time.time_ns()
        windows = windows_of(recorder)
        assert len(windows) >= 3 and all(weight(window, "^napper;") for window in windows)
        for window in windows[first_named:]:
            assert weight(window, stack) == weight(window, "^napper;")
        recorded = weight(recorder.folded("--kind=offcpu", "--comm=napper"), "wait:sleep")
        # The count starts with the first sweep, after the first window has begun and before
        # `recording_s` counts. It ends with the last sweep, while the daemon stops. It is on the
        # scheduler's clock, from which NTP may slew the others by 0.05%.
        longest_us = (stopped_ns - recorder.status()["store"]["start_ns"]) / 1000
        assert 0.999 * recording_s * 1e6 <= recorded <= 1.001 * longest_us


def test_after_a_kill_every_finished_window_is_there_and_the_gap_is_reported():
    with Recorder(window="1s") as recorder:
        recorder.cgroup.start(["sleep", "9999"])
        wait_until(lambda: recorder.status()["store"]["windows_written"] >= 2, "two windows")
        recorder.process.kill()
        recorder.process.wait()
        recorder.process = None
        until = f"--until=@{time.time():.0f}"
        before = recorder.folded("--kind=offcpu")
        assert weight(before, "^sleep;") > 0
        time.sleep(2.5)
        recorder.start()
        assert recorder.folded("--kind=offcpu", "--since", "-1h", until) == before
        assert "gap" in recorder.ask("folded", "--last=1h", "--kind=offcpu").stderr


def test_with_small_maps_the_loss_is_shown_and_totals_add_up():
    with Recorder(window="1s", frequency=HZ, count_entries=4) as recorder:
        total_ns = own_answer(recorder.cgroup.run([PROGRAMS / "shares", "1500"]))["total"]
        stacks = recorder.folded()
        assert weight(stacks, r"^\[lost\]") > weight(stacks) / 10
        assert weight(stacks) == pytest.approx(total_ns / 1000, rel=0.05)
        assert "lost" in recorder.ask("folded").stderr
        status = recorder.status()
        assert status["lost"]["cpu_us"] and status["losses"]["count_map_full"]
        assert "count-entries" in recorder.query("status")

"""Stopped threads have, address for address, the stacks that eu-stack finds through ptrace."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from binaries import compile_to, tool
from recorder import Recorder, wait_until

STOPS = 6
PROGRAMS = {
    "xz": ["xz", "--threads=2", "--force", "--stdout", "/dev/urandom"],
    "perl": ["perl", "-e", "%h = map { $_ => join ',', sort split //, $_ } 1..9999 while 1"],
    "openssl": ["openssl", "speed", "-seconds", "600", "ecdsap384"],
}


@pytest.fixture(scope="module")
def recorder():
    with Recorder(window="1s") as started:
        yield started


def by_elfutils(pid):
    """For each thread, from the leaf: the build id and the offset of each frame."""
    text = subprocess.run(
        ["eu-stack", "--build-id", "-n", "0", "-p", str(pid)], capture_output=True, text=True
    ).stdout
    threads = re.findall(r"^TID (\d+):\n((?:[# ].*\n)+)", text, re.MULTILINE)
    return {tid: re.findall(r"\[(\w+)\]@\w+\+(\w+)", frames) for tid, frames in threads}


def by_lookback(recorder, pid, tid):
    """The same for each place in which the thread has been stopped."""
    path = recorder.folder / "stopped.pb.gz"
    selection = ["--kind=offcpu", "--reason=stopped", f"--pid={pid}", f"--tid={tid}"]
    if recorder.ask("export", "--format=pprof", *selection, "-o", path).returncode:
        return []
    text = tool("go", "tool", "pprof", "-symbolize=none", "-raw", path)
    build_ids = dict(re.findall(r"^(\d+): 0x\S+ (?!\[kernel)\S+ (\w+) ", text, re.MULTILINE))
    places = {
        number: (build_ids[mapping], offset)
        for number, offset, mapping in re.findall(r"(\d+): (0x\w+) M=(\d+)", text)
        if mapping in build_ids
    }
    samples = re.findall(r"^ +\d+ +\d+: ([\d ]+)$", text, re.MULTILINE)
    return [[places[n] for n in numbers.split() if n in places] for numbers in samples]


def stop_and_compare(recorder, process, left_out=""):
    process.send_signal(signal.SIGSTOP)
    threads = list(Path(f"/proc/{process.pid}/task").iterdir())
    wait_until(lambda: all("\tT (" in (t / "status").read_text() for t in threads), "it stops")
    time.sleep(0.05)  # a wait this long is always recorded
    theirs = by_elfutils(process.pid)
    assert len(theirs) == len(threads) and all(theirs.values())
    for thread in threads:
        if (thread / "comm").read_text().strip() != left_out:
            assert theirs[thread.name] in by_lookback(recorder, process.pid, thread.name)
    process.send_signal(signal.SIGCONT)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_stock_programs_stopped_at_random(recorder, name):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = recorder.cgroup.start(PROGRAMS[name], **quiet)
    wait_until(lambda: recorder.folded(f"--pid={process.pid}", f"--comm={name}"), "it runs")
    for _ in range(STOPS):
        time.sleep(0.1)
        recorder.settle()
        stop_and_compare(recorder, process)
    process.kill()


def test_threads_in_handlers_and_unusual_frames(recorder, tmp_path):
    program = compile_to(tmp_path / "situations", "situations.c")
    process = recorder.cgroup.start([program, "wait"], stdout=subprocess.PIPE)
    process.stdout.readline()
    recorder.settle()
    stop_and_compare(recorder, process, left_out="past_limit")
    process.kill()

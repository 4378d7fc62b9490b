"""Every view of what the real daemon recorded of programs with known answers."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from paths import LOOKBACK, PROGRAMS
from recorder import Recorder
from terminal import Terminal

FREQUENCY_HZ = 997
RUN_MS = 2850
# Ahead of whatever else this machine runs, so that a steady load stays steady.
FIRST = ["nice", "-n", "-20"]
# Two threads compute and stay; twenty come and go; one reads what the main thread writes late.
THREADS = """
import os, sys, threading, time

def spin(seconds):
    while time.thread_time() < seconds:
        sum(range(1000))

def stay():
    spin(1.2)
    done.release()
    threading.Event().wait()

done = threading.Semaphore(0)
for _ in range(20):
    brief = threading.Thread(target=spin, args=[0.02])
    brief.start()
    brief.join()
for _ in range(2):
    threading.Thread(target=stay, daemon=True).start()
for _ in range(2):
    done.acquire()
out, into = os.pipe()
reader = threading.Thread(target=os.read, args=[out, 1])
reader.start()
time.sleep(0.3)
os.write(into, b"x")
reader.join()
print(reader.native_id, flush=True)
sys.stdin.read()
"""


def ask(recorder, *words):
    return json.loads(recorder.query(*map(str, words), "--json"))


def run_service(recorder, extra):
    """Returns the two whole windows in the middle of the run, as times for --since and --until."""
    time.sleep((0.5 - time.time()) % 1)
    start = math.ceil(time.time())
    recorder.cgroup.run([*FIRST, PROGRAMS / "service", str(RUN_MS), str(extra)])
    return f"@{start + 0.5}", f"@{start + 1.5}"


@pytest.fixture(scope="module")
def recorder():
    with Recorder(window="1s", frequency=FREQUENCY_HZ) as recorder:
        yield recorder


@pytest.fixture(scope="module")
def threads(recorder):
    command = [*FIRST, sys.executable, "-c", THREADS]
    return recorder.cgroup.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.fixture(scope="module")
def runs(recorder, threads):
    recorder.cgroup.run([PROGRAMS / "service", "300", "0"])  # its unwind table loads meanwhile
    first, second, slower = (run_service(recorder, extra) for extra in (0, 0, 40))
    return SimpleNamespace(first=first, second=second, slower=slower)


@pytest.fixture(scope="module")
def reader_tid(threads):
    """Known once the threads are done."""
    return int(threads.stdout.readline())


def during(run):
    return ["--comm", "service", "--since", run[0], "--until", run[1]]


def test_report_gives_total_and_self_shares(recorder, runs):
    report = ask(recorder, "report", *during((runs.first[0], runs.second[1])))
    found = {row["function"]: row for row in report["functions"]}
    samples = report["total"] * FREQUENCY_HZ / 1e6
    for name, total, own in [("A", 70, 20), ("B", 50, 50), ("C", 30, 30)]:
        for key, percent in [("total_percent", total), ("self_percent", own)]:
            error = 4.5 * math.sqrt(percent * (100 - percent) / samples)
            assert found[name][key] == pytest.approx(percent, abs=error), (name, key)
    tree = ask(recorder, "report", *during(runs.second), "--callers", "B")["callers"]
    assert [node["function"] for node in tree[:3]] == ["B", "A", "main"]


def test_diff_of_two_runs_of_one_load_is_empty(recorder, runs):
    diff = ask(recorder, "diff", *during(runs.second), "--against", "..".join(runs.first))
    assert diff["total"] > 0 and diff["against"]["total"] > 0
    assert diff["changes"] == diff["spread"] == diff["stacks"] == []


def test_diff_puts_the_regression_first(recorder, runs):
    diff = ask(recorder, "diff", *during(runs.slower), "--against", "..".join(runs.second))
    (change,) = diff["changes"]
    assert change["function"] == "C" and change["after"] > change["before"]


def test_timeline_finds_the_regression(recorder, runs):
    timeline = ask(recorder, "timeline", *during((runs.first[0], runs.slower[1])))
    peak = timeline["peaks"][0]
    began_s = float(runs.slower[0][1:]) - 1
    assert peak["start_ns"] / 1e9 > began_s - 0.11 and peak["end_ns"] / 1e9 > began_s
    assert (peak["group"], peak["function"]) == ("service", "C")


def proc_cpu_us(stat):
    fields = stat.read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) * 1e6 / os.sysconf("SC_CLK_TCK")


def test_top_agrees_with_proc_and_has_the_threads_that_exited(recorder, threads, reader_tid):
    proc = Path(f"/proc/{threads.pid}")
    # `stat` rounds each of its two times down to a tick, which for three threads is 2%.
    alive = {
        int(task.name): int((task / "schedstat").read_text().split()[0]) / 1000
        for task in (proc / "task").iterdir()
    }
    (process,) = ask(recorder, "top", "-p", threads.pid)["rows"]
    rows = ask(recorder, "top", "-p", threads.pid, "--by", "thread")["rows"]
    assert process["threads"] == len(rows) == 24
    assert process["cpu_us"] == pytest.approx(proc_cpu_us(proc / "stat"), rel=0.02)
    stayed = sum(row["cpu_us"] for row in rows if row["tid"] in alive)
    assert stayed == pytest.approx(sum(alive.values()), rel=0.02)
    assert sum(row["cpu_us"] >= 20_000 for row in rows if row["tid"] not in alive) == 20


def test_waits_by_reason_and_system_call(recorder, runs):
    by_call = ask(recorder, "report", *during(runs.second), "--by", "syscall,reason")["groups"][0]
    assert (by_call["syscall"], by_call["reason"]) == ("clock_nanosleep", "sleep")
    assert by_call["hottest"] == "rest"
    everything = recorder.folded(*during(runs.second), "--kind", "wall")
    busy = {stack: us for stack, us in everything.items() if "[wait:sleep]" not in stack}
    assert {} != recorder.folded(*during(runs.second), "--kind", "wall", "--no-idle") == busy
    assert busy != everything


def test_waker_follows_the_wait(recorder, reader_tid):
    stacks = recorder.folded("-t", str(reader_tid), "--reason", "pipe", "--wakers")
    (woken,) = [stack for stack in stacks if ";[wait:pipe];--;" in stack]
    assert "write" in woken.partition(";--;")[2]


def test_faults_are_in_every_view(recorder):
    recorder.cgroup.run([PROGRAMS / "toucher", "1"])
    time.sleep(1)
    before = f"@{time.time() - 2}..@{time.time() - 1}"
    recorder.cgroup.run([PROGRAMS / "toucher", "100"])
    view = ["--kind", "faults", "--comm", "toucher", "--last", "3s"]
    assert ask(recorder, "report", *view)["functions"][0]["function"] == "touch_much"
    assert ask(recorder, "top", *view)["rows"][0]["hottest"] == "touch_much"
    assert ask(recorder, "timeline", *view)["peaks"][0]["function"] == "touch_much"
    assert (
        ask(recorder, "diff", *view, "--against", before)["changes"][0]["function"] == "touch_much"
    )


def test_socket_directory_and_saved_copy_agree(recorder, runs, tmp_path):
    view = ["--kind", "wall", "--by", "thread", "--wakers", *during(runs.first)]
    recorder.query("save", *during(runs.first)[2:], "-o", tmp_path)
    live = recorder.query("folded", *view)
    assert ";A;B " in live
    for store in (recorder.state_dir, tmp_path):
        assert (
            subprocess.check_output([LOOKBACK, "folded", "--dir", store, *view], text=True) == live
        )


def test_status_tells_of_the_daemon(recorder, runs):
    text = " ".join(recorder.query("status").split())
    assert f"is recording (pid {recorder.pid}," in text and f"sampling {FREQUENCY_HZ} Hz" in text
    assert all(f" {label} " in text for label in ("holds", "size", "cost", "losses", "stacks"))


@pytest.mark.slow
def test_promtool_accepts_the_daemons_metrics(recorder):
    metrics = recorder.query("status", "--prometheus")
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    assert "\nlookback_up 1\n" in metrics and "\nlookback_recording 1\n" in metrics


def test_live_top_follows_the_daemon_and_outlives_it(recorder, tmp_path):
    command = [LOOKBACK, "top", "--socket", recorder.socket, "--last", "2s", "--delay", "200ms"]
    with Terminal(tmp_path / "tmux", *command) as terminal:
        terminal.expect("live", "PROCESS", without="sha1sum")
        recorder.cgroup.start(["sha1sum", "/dev/zero"])
        terminal.expect("sha1sum")
        recorder.stop()
        terminal.expect("cannot connect")
        recorder.start()
        terminal.expect("sha1sum", without="cannot connect")

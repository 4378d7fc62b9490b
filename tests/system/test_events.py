"""What happened to processes, in `events` and in the views that mention it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from drills import time_word
from incidents import MemoryLimit
from process_drills import INCIDENTS, run_process_drills
from recorder import Cgroup, Recorder, wait_until
from servers import QUIET, Redis

# A process that ends sooner is brief.
LASTING_S = 1.2
PRECISION_NS = 10_000_000


def ask(recorder, *words):
    return json.loads(recorder.query(*words, "--json"))


def events_of(recorder, process):
    """An end is reported before the parent hears of it."""
    return ask(recorder, "events", f"--pid={process.pid}")["events"]


def fields(event, *keys):
    return tuple(event[key] for key in keys)


@pytest.mark.in_guests
def test_a_process_that_lasts_has_its_start_and_its_status(recorder):
    before_ns = time.time_ns()
    process = recorder.cgroup.start(["sh", "-c", "read line; exit 3"], stdin=subprocess.PIPE)
    started_ns = time.time_ns()
    time.sleep(LASTING_S)
    assert [event["type"] for event in events_of(recorder, process)] == ["start"]
    ending_ns = time.time_ns()
    process.communicate()
    ended_ns = time.time_ns()

    # From the open window, and then from the store.
    for _ in range(2):
        start, end = events_of(recorder, process)
        assert fields(start, "type", "comm", "ppid") == ("start", "sh", os.getpid())
        assert start["parent"] == Path("/proc/self/comm").read_text().strip()
        assert before_ns - PRECISION_NS <= start["time_ns"] <= started_ns + PRECISION_NS
        assert fields(end, "type", "status", "signal", "sender") == ("exit", 3, None, None)
        assert ending_ns - PRECISION_NS <= end["time_ns"] <= ended_ns + PRECISION_NS
        recorder.await_window_end()
    only_end = ask(
        recorder, "events", f"--pid={process.pid}", f"--since={time_word(started_ns + 10**8)}"
    )
    assert only_end["events"] == [end]
    assert "exited with status 3" in recorder.query("events", f"--pid={process.pid}")


@pytest.fixture
def limited():
    with Recorder() as recorder, contextlib.closing(MemoryLimit(recorder.cgroup)) as limit:
        yield recorder, limit


@pytest.mark.in_guests
def test_a_kill_names_its_sender_and_an_oom_kill_is_told_from_it(limited):
    recorder, limit = limited
    victim = limit.cgroup.start(["sleep", "1d"])
    wait_until(lambda: Path(f"/proc/{victim.pid}/comm").read_text() == "sleep\n", "it sleeps")
    killer = subprocess.Popen(["/bin/kill", "-KILL", str(victim.pid)])
    assert (killer.wait(), victim.wait()) == (0, -signal.SIGKILL)
    end = events_of(recorder, victim)[-1]
    assert fields(end, "type", "signal", "signal_name") == ("signal", 9, "SIGKILL")
    assert fields(end["sender"], "pid", "comm", "ppid", "user") == (
        killer.pid,
        "kill",
        os.getpid(),
        "root",
    )
    shown = recorder.query("events", f"--pid={victim.pid}")
    assert f"was killed by SIGKILL from kill[{killer.pid}] (root, child of " in shown

    glutton = limit.cgroup.start([*limit.enter, "tail", "/dev/zero"], **QUIET)
    assert glutton.wait() == -signal.SIGKILL
    assert fields(events_of(recorder, glutton)[-1], "type", "comm") == ("oom", "tail")
    assert "(OOM)" in recorder.query("events", f"--pid={glutton.pid}")


OBEYS = "trap 'exit 0' TERM; echo; while :; do sleep 0.2; done"
RAISES_AGAIN = "trap 'trap - TERM; kill $$' TERM; echo; while :; do sleep 0.2; done"


@pytest.mark.parametrize("script, event_type", [(OBEYS, "exit"), (RAISES_AGAIN, "signal")])
def test_a_signal_that_is_handled_keeps_its_sender(recorder, script, event_type):
    process = recorder.cgroup.start(["sh", "-c", script], stdout=subprocess.PIPE)
    assert process.stdout.readline()
    time.sleep(LASTING_S)
    process.terminate()
    process.wait()
    end = events_of(recorder, process)[-1]
    assert fields(end, "type", "signal_name") == (event_type, "SIGTERM")
    assert end["sender"]["pid"] == os.getpid()


def test_a_crash_of_one_thread_is_from_the_kernel(recorder):
    code = "import ctypes, threading; threading.Thread(target=ctypes.string_at, args=[1]).start()"
    process = recorder.cgroup.start(["prlimit", "--core=0", sys.executable, "-c", code])
    assert process.wait() == -signal.SIGSEGV
    start, end = events_of(recorder, process)
    assert (start["type"], end["signal_name"], end["sender"]["pid"]) == ("start", "SIGSEGV", 0)
    assert "SIGSEGV from the kernel" in recorder.query("events", f"--pid={process.pid}")


def test_brief_processes_are_one_line_unless_they_fail(recorder):
    with contextlib.closing(Cgroup(recorder.cgroup)) as cgroup:
        script = "for i in $(seq 200); do /bin/true; done; /bin/false; yes | head -1; sleep 1.2"
        # Windows end on the second, and one with under ten of them would not count those.
        recorder.await_window_end()
        shell = cgroup.start(["sh", "-c", script], **QUIET)
        shell.wait()
    events = ask(recorder, "events", f"--cgroup={cgroup.name}")["events"]
    (burst,) = [event for event in events if event["type"] == "burst"]
    assert burst["pid"] == shell.pid and 204 - 2 * 9 <= burst["processes"] <= 204
    ends = {(e["comm"], e["status"]) for e in events if e["type"] not in ("start", "burst")}
    assert ends == {("false", 1), ("sleep", 0), ("sh", 0)}


def test_a_storm_of_kills_is_bounded_and_says_so(recorder):
    with contextlib.closing(Cgroup(recorder.cgroup)) as cgroup:
        script = "for i in $(seq 300); do sleep 1d & done; echo; wait"
        assert cgroup.start(["sh", "-c", script], stdout=subprocess.PIPE).stdout.readline()
    result = recorder.ask("events", f"--cgroup={cgroup.name}")
    assert "events were not kept" in result.stderr and "that matter most" in result.stderr
    assert result.stdout.count("was killed by SIGKILL") == 40


CLIENT = """
import socket, sys, time
while True:
    try:
        with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
            while connection.send(b"PING\\r\\n") and connection.recv(99):
                pass
    except OSError:
        time.sleep(0.05)
"""


@pytest.mark.slow
def test_why_and_timeline_mention_the_restart_of_a_peer_and_not_a_strangers_end(recorder):
    with contextlib.closing(Redis(recorder.cgroup)) as redis:
        client = recorder.cgroup.start([sys.executable, "-c", CLIENT, str(redis.port)])
        stranger = recorder.cgroup.start(["sleep", "1d"])
        time.sleep(LASTING_S)
        since = f"--since=@{recorder.await_window_end()}"
        time.sleep(1)
        for process in redis.process, stranger:
            process.kill()
            process.wait()
        again = recorder.cgroup.start(redis.prepare(), cwd=redis.folder, **QUIET)
        time.sleep(LASTING_S)
        expected = [("signal", redis.process.pid), ("start", again.pid)]
        for command in "why", "timeline":
            for selection in f"--pid={client.pid}", "--comm=redis-server":
                events = ask(recorder, command, selection, since)["events"]
                assert [fields(event, "type", "pid") for event in events] == expected
            shown = " ".join(recorder.query(command, f"--pid={client.pid}", since).split())
            assert f"redis-server[{redis.process.pid}] was killed by SIGKILL" in shown
        client.kill(), again.kill()


@pytest.mark.slow
@pytest.mark.unsanitized
def test_one_drill_of_each_incident():
    outcomes = run_process_drills(seed=1, count=len(INCIDENTS))
    assert sorted(outcomes) == [(name, "") for name in sorted(INCIDENTS)]

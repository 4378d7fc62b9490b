"""After a stop, as by a debugger, a poll or a timed futex wait goes on in restart_syscall()."""

import os
import signal
import socket
import sys
from pathlib import Path

import pytest
from recorder import wait_until
from watching import groups_at_rest, start_ready

pytestmark = pytest.mark.in_guests

RESTART_SYSCALL = 219
REQUEST = """import socket, sys
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=3600)
connection.send(b"?")
print(flush=True)
connection.recv(1)"""
TIMED_LOCK = """import ctypes, threading, time
libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
libc.pthread_mutex_lock(mutex)
def wait():
    libc.prctl(15, b"waiter")
    libc.pthread_mutex_timedlock(mutex, (ctypes.c_long * 2)(int(time.time()) + 3600, 0))
threading.Thread(target=wait, daemon=True).start()
print(flush=True)
libc.sleep(3600)"""


def after_a_stop(recorder, process, count):
    """By thread name, the groups of `stacks`."""
    selection = f"--pid={process.pid}"
    tasks = Path(f"/proc/{process.pid}/task")
    groups_at_rest(recorder, count, selection)
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    process.send_signal(signal.SIGCONT)
    for call in tasks.glob("*/syscall"):
        wait_until(lambda: call.read_text().split()[0] == str(RESTART_SYSCALL), "it goes on")
    return groups_at_rest(recorder, count, selection)


def test_a_poll_for_an_answer_keeps_its_reason_and_its_peer(recorder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        process = start_ready(recorder, [sys.executable, "-c", REQUEST, str(port)])
        (group,) = after_a_stop(recorder, process, 1).values()
        assert (group["reason"], group["syscall"]) == ("network", "poll")
        assert [each["target"] for each in group["targets"]] == [f"tcp:127.0.0.1:{port}"]
        with server.accept()[0] as connection:
            connection.send(b"!")
            process.wait()
    waits = recorder.folded("--kind=offcpu", "--by=syscall", f"--pid={process.pid}")
    assert {stack.split(";")[0] for stack in waits if "do_restart_poll" in stack} == {
        "[syscall:poll]"
    }


def test_a_timed_wait_for_a_mutex_keeps_its_owner_and_a_sleep_is_still_one(recorder):
    process = start_ready(recorder, [sys.executable, "-c", TIMED_LOCK])
    groups = after_a_stop(recorder, process, 2)
    process.kill()
    waiter, (sleeper,) = groups.pop("waiter"), groups.values()
    assert (waiter["reason"], waiter["syscall"]) == ("lock", "futex")
    assert waiter["owner"]["tid"] == process.pid
    assert (sleeper["reason"], sleeper["syscall"]) == ("sleep", "restart_syscall")

"""No hook runs when a thread leaves its CPU, or dies. Its times are right all the same."""

import sys

import pytest
from paths import PROGRAMS
from recorder import EMULATED, wait_until
from watching import FIRST, ask
from weights import own_answer

pytestmark = pytest.mark.in_guests

# The child keeps its memory to the end, so that the kernel frees it after the last tracepoint.
# Its parent is told of its death while it still runs, when its run time can be a tick old. That is
# final once its stack has been freed, and /proc then gives no stack pointer.
HOARDER = f"""
import os, time
if not (child := os.fork()):
    kept = b"x" * {(64 if EMULATED else 512) << 20}
    os._exit(0)
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
while open(f"/proc/{{child}}/syscall").read().split()[:2] != ["-1", "0x0"]:
    time.sleep(0.01)
usage = os.wait4(child, 0)[2]
print(child, round(1e6 * (usage.ru_utime + usage.ru_stime)))
"""


def counted_us(recorder, *selection):
    rows = ask(recorder, "top", "--last=1h", "--by=thread", "--limit=0", *selection)["rows"]
    parts = "user", "system", "runnable", "blocked"
    return {part: sum(row[f"{part}_us"] for row in rows) for part in parts}


@pytest.fixture(scope="module")
def truth_us(recorder):
    answer = own_answer(recorder.cgroup.run([*FIRST, PROGRAMS / "edges", "100"]))
    return {name: ns / 1000 for name, ns in answer.items()}


def test_what_was_stolen_from_a_run_is_no_part_of_the_next_sleep(recorder, truth_us):
    """A nap can be over before the thread has left its CPU, so half of them will do."""
    blocked = counted_us(recorder, "--comm=edges", "--thread=napper")["blocked"]
    assert truth_us["asked"] / 2 < blocked < truth_us["napped"]


def test_nor_is_a_wait_for_the_cpu_that_began_in_the_state_of_a_sleeper(recorder, truth_us):
    """Only a kernel that preempts its own code has such waits."""
    counted = counted_us(recorder, "--comm=edges", "--thread=reaper")
    assert counted["blocked"] < min(truth_us["reaper_napped"], counted["runnable"])


def test_a_new_thread_has_not_waited_before_its_birth(recorder, truth_us):
    counted = counted_us(recorder, "--comm=edges", "--thread=newborn")
    assert 0 < counted["runnable"] + counted["blocked"] < truth_us["newborns_lived"]


def test_the_time_to_free_a_dead_process_is_counted(recorder):
    pid, ran_us = map(int, recorder.cgroup.run([sys.executable, "-c", HOARDER]).split())

    def counted():
        parts = counted_us(recorder, "--pid", pid)
        return parts["user"] + parts["system"]

    wait_until(lambda: counted() >= ran_us - 10, "all of its time is counted")
    assert counted() <= ran_us + 10

"""A query's copy of the open window has what the query asks for, and costs no more than that."""

import json
import subprocess
import time

import pytest
from recorder import Recorder

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
TIMES = "user_us", "system_us", "runnable_us", "blocked_us"


def wake(cat):
    cat.stdin.write(b"\n")
    assert cat.stdout.readline()


@pytest.mark.parametrize("kind", ["cpu", "offcpu"])
def test_counters_have_the_time_of_threads_that_sleep_on_or_wake_or_exit(kind):
    with Recorder(window="3s") as recorder:
        asleep, woken, exiting = (recorder.cgroup.start(["cat"], **PIPES) for _ in range(3))
        for cat in asleep, woken, exiting:
            wake(cat)
        time.sleep(0.1)
        since = recorder.await_window_end()
        wake(woken)
        before_exit = time.time() - since
        exiting.communicate()
        after_exit = time.time() - since

        for _ in range(2):
            time.sleep(0.7)
            words = f"--kind={kind}", f"--since=@{since}", "--json"
            top = json.loads(recorder.query("top", *words))
            present = {row["pid"]: sum(row[key] for key in TIMES) / 1e6 for row in top["rows"]}
            # A sweep visits a thread a little after the time that the window ends at.
            assert present[asleep.pid] == pytest.approx(top["recorded_s"], abs=0.2)
            assert present[woken.pid] == pytest.approx(top["recorded_s"], abs=0.2)
            assert before_exit - 0.2 < present.get(exiting.pid, 0) < after_exit + 0.2


def test_only_a_query_for_waits_has_the_stacks_of_sleepers_read():
    with Recorder(window="5m", frequency=1, faults="no") as recorder:
        cat = recorder.cgroup.start(["cat"], **PIPES)

        def starts_a_child(*query):
            wake(cat)
            time.sleep(0.1)
            before = recorder.poll()["cost"]["children_cpu_us"]
            recorder.query(*query)
            return recorder.poll()["cost"]["children_cpu_us"] > before

        # Children also index the files that the first walks meet.
        for _ in range(3):
            assert starts_a_child("folded", "--kind=offcpu")
            recorder.settle()
        assert not starts_a_child("folded")
        assert not starts_a_child("top")

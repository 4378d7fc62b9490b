"""What is stored is the same whether or not anyone asks meanwhile."""

import subprocess
import time

import pytest
from recorder import Recorder, wait_until
from watching import ask
from weights import weight

WINDOW_S = 10
WAIT_S = 3


@pytest.fixture(scope="module")
def recorder():
    with Recorder() as started:
        started.introduce(["sh", "-c", "sleep 0.1 | cat"])
        yield started


@pytest.fixture(scope="module")
def polled(recorder):
    """A wait within one window, during which each kind of view is asked for again and again."""
    time.sleep(-(time.time() - 0.5) % WINDOW_S if time.time() % WINDOW_S > 1 else 0)
    reader = recorder.cgroup.start(
        ["head", "-n1"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    selected = ["--pid", str(reader.pid)]
    wait_until(lambda: recorder.folded("--reason=pipe", *selected), "the wait shows")
    writer = recorder.cgroup.start(["sh", "-c", f"sleep {WAIT_S}; echo"], stdout=reader.stdin)
    seen = []
    while writer.poll() is None:
        recorder.query("top", "--last=1m")
        recorder.query("stacks", *selected)
        seen.append(weight(recorder.folded("--reason=pipe", *selected)))
        time.sleep(0.1)
    reader.communicate()
    recorder.await_window_end()
    return selected, seen


def test_a_polled_wait_keeps_its_waker_throughout(recorder, polled):
    selected, _ = polled
    stacks = recorder.folded("--reason=pipe", "--wakers", *selected)
    assert weight(stacks, ";--;.*;sh$") >= WAIT_S * 1e6, stacks


def test_views_show_the_wait_in_progress_and_it_is_counted_once(recorder, polled):
    selected, seen = polled
    (row,) = ask(recorder, "top", "--last=1h", *selected)["rows"]
    wait = ask(recorder, "why", "--last=1h", "--reason=pipe", *selected)["waits"][0]
    assert 0 < seen[0] < seen[-2] <= wait["longest_us"] + 1
    assert wait["total"] == pytest.approx(wait["longest_us"], abs=50_000)
    assert row["blocked_us"] == pytest.approx(wait["total"], abs=50_000)

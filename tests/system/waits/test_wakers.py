"""Who ends a wait, and the chain that `why` makes of it."""

import os
import subprocess
import sys

import pytest
from paths import PROGRAMS
from recorder import EMULATED, wait_until
from watching import FIRST, ask, names, record_for
from weights import weight

pytestmark = pytest.mark.in_guests

NAPPERS = """
import os, time
for _ in range(3): os.fork()
open("/proc/self/comm", "w").write("nappers")
for _ in range(60): time.sleep(0.011)
"""


@pytest.fixture(scope="module")
def during(recorder):
    """A whole host is over its budget, and then only a few waits a second are recorded."""
    recorder.cgroup.start([*FIRST, PROGRAMS / "tiers"])
    wait_until(lambda: recorder.folded("--thread=indexer"), "the server works")
    words = record_for(recorder, 20 if EMULATED else 2)
    (recorder.cgroup.path / "cgroup.kill").write_text("1")
    return words


def woken(recorder, during, *selection):
    stacks = recorder.folded("--wakers", *selection, *during)
    ended = {stack: value for stack, value in stacks.items() if ";--;" in stack}
    assert ended
    return ended


def test_a_sender_in_another_process_is_the_waker_with_its_stack(recorder, during):
    stacks = woken(recorder, during, "--comm=client", "--reason=network")
    sender = r";write_\[w\];handle_request_\[w\];serve_\[w\];main_\[w\];.*;_start_\[w\];server$"
    assert weight(stacks, rf";call_server;.*;--;.*{sender}") > 0.9 * weight(stacks), stacks


def test_a_timer_is_the_waker_and_never_the_thread_that_it_interrupted(recorder, during):
    stacks = woken(recorder, during, "--thread=ticker", "--reason=sleep")
    assert weight(stacks, r";hrtimer_wakeup_\[w\];.*;\[timer\]$") == weight(stacks), stacks
    assert not weight(stacks, r";--;.*(main|clock_gettime)_\[w\]")
    waits = ask(recorder, "why", "--thread=ticker", "--reason=sleep", *during)["waits"]
    chains = [[(step["link"], step["threads"]) for step in wait["chain"]] for wait in waits]
    assert chains == [[("timer", [])]], recorder.folded("--wakers", "--thread=ticker", *during)


def test_nor_is_it_a_thread_that_was_interrupted_while_being_recorded(recorder):
    """These timers are so close that one often fires while the last sleeper is unwound."""
    recorder.cgroup.run([sys.executable, "-c", NAPPERS])
    stacks = woken(recorder, [], "--comm=nappers", "--reason=sleep")
    assert weight(stacks, r";\[timer\]$") == weight(stacks), stacks


def test_client_waits_on_server_which_waits_on_a_lock_whose_holder_computes(recorder, during):
    wait = ask(recorder, "why", "--comm=client", "--reason=network", *during)["waits"][0]
    assert wait["frames"][:2] == ["read", "call_server"]
    assert len(wait["chain"]) == 2, wait
    server, holder = wait["chain"]
    assert names(server) == ["server"] and server["activity"]["reason"] == "lock"
    assert "index_find" in server["activity"]["frames"]
    assert names(holder) == ["indexer"] and "index_rebuild" in holder["activity"]["frames"]
    assert holder["activity"]["reason"] in (None, "runqueue")


@pytest.mark.may_skip
def test_a_waker_outside_the_recording_stays_unnamed(recorder):
    if os.environ.get("LOOKBACK_WHOLE_HOST"):
        pytest.skip("nothing is outside")
    reader = recorder.cgroup.start(["head", "-c1"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    wait_until(lambda: recorder.folded("--comm=head", "--reason=pipe"), "it reads")
    reader.communicate(b"x")
    (stack,) = woken(recorder, [], "--comm=head", "--reason=pipe")
    assert stack.endswith(";[wait:pipe];--;[outside]")


def test_a_wait_in_progress_has_the_kernel_stack_that_it_ends_with(recorder):
    """Interrupts leave old return addresses on a busy thread's stack, where they are looked for."""
    recorder.cgroup.run([PROGRAMS / "cadence", "64", "47000", "0", "700", "170"])
    stacks = recorder.folded("--comm=cadence", "--reason=sleep", "--wakers")
    assert any(";--;" not in stack for stack in stacks), stacks
    assert weight(stacks, r"nanosleep_\[k\];schedule_\[k\];") == weight(stacks), stacks

"""`why` and `stacks` on a program with a convoy, an fsync writer, idle threads and deadlocks. It
is in a pid namespace, and the deadlocks are older than the daemon."""

import json
import re
import tempfile
from pathlib import Path

import pytest
from paths import PROGRAMS
from recorder import EMULATED, HZ, Recorder, wait_until
from watching import FIRST, THRESHOLD_US, ask, names, record_for, start_ready
from weights import weight

pytestmark = pytest.mark.in_guests

SHOP = "--comm=shop"
THREADS = 35


@pytest.fixture(scope="module")
def recorder():
    recorder = Recorder(window="1s", frequency=HZ)
    # A host's /tmp may be in memory. A guest's $TMPDIR is on its disk.
    with tempfile.NamedTemporaryFile(dir=None if EMULATED else "/var/tmp") as journal:
        start_ready(
            recorder, [*FIRST, "unshare", "-pf", "--mount-proc", PROGRAMS / "shop", journal.name]
        )
        with recorder:
            yield recorder


@pytest.fixture(scope="module")
def during(recorder):
    """A whole host is over its budget, and then only one or two waits a second show the holder."""
    return record_for(recorder, 20 if EMULATED else 4)


@pytest.fixture(scope="module")
def why(recorder, during):
    return ask(recorder, "why", SHOP, *during)


def check_deadlocks(deadlocks):
    assert len(deadlocks) == 2
    for deadlock in deadlocks:
        assert deadlock["ongoing"] and names(deadlock) == ["credit", "debit"]
        one, other = deadlock["threads"]
        assert (one["owner_tid"], other["owner_tid"]) == (other["tid"], one["tid"])
        for thread in one, other:
            assert thread["frames"] == ["pthread_mutex_lock", thread["name"]]
            assert thread["name"] in thread["stack"]
            assert Path(f"/proc/{thread['tid']}/comm").read_text() == thread["name"] + "\n"


def test_the_convoy_comes_first_with_its_victims_and_its_holder(why):
    convoy = why["waits"][0]
    assert convoy["reason"] == "lock" and names(convoy) == ["worker"] * 8
    assert convoy["frames"] == ["pthread_mutex_lock", "cache_get", "worker"]
    assert convoy["count"] > 8 and convoy["longest_us"] > 70_000
    holder = convoy["chain"][0]
    assert names(holder) == ["refresher"] and "cache_refresh" in holder["frames"]
    assert holder["activity"]["reason"] == "sleep"
    assert "fetch_prices" in holder["activity"]["frames"]


def test_why_reports_the_deadlocks(why):
    check_deadlocks(why["deadlocks"])


def test_a_deadlock_is_whole_when_one_of_its_threads_is_selected(recorder, during):
    check_deadlocks(ask(recorder, "why", "--thread=debit", *during)["deadlocks"])
    assert not ask(recorder, "why", "--thread=worker", *during)["deadlocks"]


def test_the_threads_time_is_split_and_the_idle_are_folded(why):
    assert sum(why["time"].values()) == pytest.approx(THREADS * why["recorded_s"] * 1e6, rel=0.05)
    assert names(why["idle"]).count("idler") == 20
    assert not any("idler" in names(wait) for wait in why["waits"])


@pytest.fixture(scope="module")
def synced(recorder, during):
    """A fast disk takes seconds to add up to one sampled wait."""

    def waited_us():
        return weight(recorder.folded("--thread=writer", "--reason=disk"))

    wait_until(lambda: waited_us() >= 5 * THRESHOLD_US, "the writer has five waits for the disk")


def test_the_writer_waits_for_the_disk(recorder, synced):
    stacks = recorder.folded("--kind=offcpu", "--thread=writer", "--match=^fsync$")
    blocked = weight(stacks) - weight(stacks, r"\[wait:runqueue\]")
    assert weight(stacks, r"\[wait:disk\]") == blocked > 0, stacks
    wait = ask(recorder, "why", SHOP, "--reason=disk", "--last=1h")["waits"][0]
    assert names(wait) == ["writer"] and "journal_flush" in wait["frames"]


def test_an_interrupt_is_the_waker_and_never_the_thread_that_it_interrupted(recorder, synced):
    stacks = recorder.folded("--wakers", "--thread=writer", "--reason=disk")
    completions = [stack for stack in stacks if re.search(r";--;.*;blk_update_request_", stack)]
    assert weight(stacks, r";\[interrupt\]$"), stacks
    assert all(stack.endswith(";[interrupt]") for stack in completions), completions


def test_why_fits_one_screen(recorder, during):
    text = recorder.query("why", SHOP, *during)
    assert len(text.splitlines()) <= 40
    assert re.match(r"\d+ threads of shop\[\d+\]: running .*, runnable .*, blocked", text)
    assert int(text.split()[0]) + int(re.search(r"not counting (\d+) idle", text)[1]) == THREADS
    assert (
        len(re.findall(r"debit/\d+ waits for credit/\d+ in pthread_mutex_lock ← debit", text)) == 2
    )
    assert re.search(r"\n1\. lock .*\(worker\).*\n.*cache_get.*\n.*held by refresher", text)


def test_stacks_has_every_thread_with_equal_stacks_grouped(recorder, during):
    answer = ask(recorder, "stacks", SHOP)
    check_deadlocks(answer["deadlocks"])
    groups = answer["groups"]
    assert answer["thread_count"] == sum(len(group["threads"]) for group in groups) == THREADS
    assert [group["deadlocked"] for group in groups[:5]] == [True] * 4 + [False]
    (idlers,) = [group for group in groups if "idler" in names(group)]
    assert names(idlers) == ["idler"] * 20
    assert (idlers["state"], idlers["reason"], idlers["syscall"]) == ("S", "condition", "futex")
    assert all(t["at_least"] and t["duration_us"] > 2e6 for t in idlers["threads"])
    text = recorder.query("stacks", "--thread=debit")
    assert re.search(r"lock \(S\) for \S+ or more, held by credit/\d+, deadlocked", text)


def test_stacks_does_not_disturb_a_thread(recorder, during):
    tid = ask(recorder, "stacks", "--thread=idler")["groups"][0]["threads"][0]["tid"]

    def switches():
        return re.findall(r"ctxt_switches:\s*\d+", Path(f"/proc/{tid}/status").read_text())

    before = switches()
    recorder.query("stacks", SHOP)
    assert switches() == before != []


def test_a_dead_hosts_store_still_shows_the_deadlocks(recorder, during):
    recorder.stop()
    for command in "stacks", "why":
        check_deadlocks(json.loads(recorder.query(command, SHOP, "--json"))["deadlocks"])

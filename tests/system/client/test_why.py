"""How `why` ranks and explains waits, on stores with known contents."""

import pytest
from stores import NS, START, cpu, lookback, lookback_json, thread, wait, waiting, window

SECOND = 1_000_000
WORKER = thread("app", 10, 11, name="worker")
POOL = "main;handle;pool_take;pthread_cond_wait@/lib/libc.so.6;futex_wait_[k]"
LOOP = "main;loop;epoll_wait@/lib/libc.so.6;ep_poll_[k]"
LOCK = "pthread_mutex_lock@/lib/libc.so.6;futex_wait_[k]"


def app(index, pool_us):
    """The main thread is idle throughout, and the worker runs unless it waits for the pool."""
    return window(
        index,
        wait(thread("app", 10), LOOP, 10 * SECOND, "poll", count=10),
        wait(WORKER, POOL, pool_us, "condition", count=20),
        cpu(WORKER, "main;handle;work", 10 * SECOND - pool_us),
    )


def why(store, *words):
    return lookback_json("why", "--dir", store, "--last=10s", *words)


def blocked_on(who, owner, start_s=0, end_s=10):
    """A wait for a mutex, in progress at the end of the window in which it is put."""
    return wait(
        who,
        f"main;{who['name']};{LOCK}",
        (end_s - start_s) * SECOND,
        "lock",
        count=0,
        longest_us=(end_s - start_s) * SECOND,
        unfinished=1,
        owner_tid=owner["tid"],
        longest_start_ns=(START + start_s) * NS,
    )


@pytest.fixture(scope="module")
def steady(make_store):
    return make_store(app(0, 6 * SECOND), app(1, 6 * SECOND))


def test_steady_idle_waits_are_folded_into_a_line(steady):
    answer = why(steady)
    assert answer["time"] == {"running": 4 * SECOND, "runnable": 0, "blocked": 16 * SECOND}
    assert answer["reasons"] == {"poll": 10 * SECOND, "condition": 6 * SECOND}
    assert answer["waits"] == [] and answer["idle"]["total"] == 16 * SECOND
    text = lookback("why", "--dir", steady, "--last=10s").stdout
    assert "No wait stands out.\nIdle: 16s in 2 threads" in text


@pytest.mark.parametrize("option", ["--thread=worker", "--tid=11", "--reason=condition"])
def test_naming_a_thread_or_a_reason_shows_idle_waits(steady, option):
    (pool,) = why(steady, option)["waits"]
    assert pool["frames"] == ["pthread_cond_wait", "pool_take", "handle", "main"]
    assert (pool["total"], pool["count"], pool["longest_us"]) == (6 * SECOND, 20, 300_000)


def test_an_exhausted_pool_is_brought_forward(make_store):
    store = make_store(app(0, SECOND), app(1, 6 * SECOND))
    (pool,) = why(store)["waits"]
    assert pool["grown"] and pool["before"] == SECOND and "pool_take" in pool["frames"]
    text = lookback("why", "--dir", store, "--last=10s").stdout
    assert "1. condition 6s (up from 1s): worker/11 of app[10], 20 waits" in text


def test_a_backend_that_has_slowed_is_brought_forward(make_store):
    def calls(index, us, count):
        calling = wait(WORKER, "main;query;poll@/lib/libc.so.6", us, "poll", count=count)
        return window(index, calling, cpu(WORKER, "main;work", 10 * SECOND - us))

    (backend,) = why(make_store(calls(0, 8 * SECOND, 800), calls(1, 9_900_000, 10)))["waits"]
    assert backend["grown"] and "query" in backend["frames"]


def test_more_idle_threads_are_not_a_wait_that_has_grown(make_store):
    def idlers(index, count):
        threads = [thread("app", 10, 11 + number) for number in range(count)]
        return window(index, *(wait(who, POOL, 10 * SECOND, "condition") for who in threads))

    assert why(make_store(idlers(0, 2), idlers(1, 8)))["waits"] == []


@pytest.mark.parametrize("before_s, grown", [(6, False), (1, True)])
def test_a_wait_is_not_new_because_its_stack_has_become_whole(make_store, before_s, grown):
    cut = "[truncated];futex_wait_[k]"
    starting = window(
        0,
        wait(thread("app", 10), "[truncated];ep_poll_[k]", 10 * SECOND, "poll", count=10),
        wait(WORKER, cut, before_s * SECOND, "condition", count=20),
        cpu(WORKER, "[truncated];work", (10 - before_s) * SECOND),
    )
    waits = why(make_store(starting, app(1, 6 * SECOND)))["waits"]
    assert [(each["reason"], each["before"]) for each in waits] == grown * [("condition", SECOND)]


def test_a_chain_is_followed_for_three_steps(make_store):
    tiers = [thread(f"tier{number}", 100 + number) for number in range(6)]
    calls = [
        waiting(caller, "main;serve;call", 0, 9000, "network", waker=callee)[0]
        for caller, callee in zip(tiers, tiers[1:])
    ]
    (first,) = why(make_store(window(0, *calls, has_times=True)), "--comm=tier0")["waits"]
    assert [step["threads"][0]["comm"] for step in first["chain"]] == ["tier1", "tier2", "tier3"]


def test_a_cycle_of_three_is_a_deadlock_and_a_thread_behind_it_is_not(make_store):
    a, b, c, late = (thread("app", 10, 11 + n, name=name) for n, name in enumerate("abcd"))
    waits = [blocked_on(a, b), blocked_on(b, c), blocked_on(c, a, 2), blocked_on(late, a, 5)]
    answer = why(make_store(window(0, *waits)))
    (deadlock,) = answer["deadlocks"]
    assert [member["name"] for member in deadlock["threads"]] == ["a", "b", "c"]
    assert deadlock["since_ns"] == (START + 2) * NS and deadlock["ongoing"]
    (behind,) = answer["waits"]
    assert [(step["link"], step["deadlocked"]) for step in behind["chain"]] == [("owner", True)]


def test_two_threads_that_waited_for_each_other_in_turn_are_not_a_deadlock(make_store):
    a, b = thread("app", 10, 11, name="a"), thread("app", 10, 12, name="b")
    store = make_store(window(0, blocked_on(a, b, 8, 10)), window(1, blocked_on(b, a, 18, 20)))
    answer = why(store, "--last=20s")
    assert len(answer["waits"]) == 2 and answer["deadlocks"] == []


@pytest.mark.parametrize("command", ["why", "stacks"])
def test_hostile_names_stay_text(make_store, command):
    evil = thread("\x1b[2J\napp", 10, 11, name="\x1b]0;x\x07" + "é" * 200)
    text = lookback(command, "--dir", make_store(window(0, blocked_on(evil, evil)))).stdout
    assert "waits for itself" in text
    assert all(line.isprintable() for line in text.split("\n")) and "\napp" not in text

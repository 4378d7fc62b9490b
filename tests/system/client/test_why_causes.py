"""How `why` follows a wait by the times of records, on stores with known contents."""

import pytest
from stores import (
    cpu,
    lookback,
    lookback_json,
    running,
    thread,
    timed_windows,
    wait,
    waiting,
    window,
)

SECOND = 1_000_000
CALL = "main;call;recv@/lib/libc.so.6"
POLL = "main;loop;epoll_wait@/lib/libc.so.6"
GET = "run;get;pthread_mutex_lock@/lib/libc.so.6"
APP, DB, HOG, LATE = thread("app", 10), thread("db", 20), thread("hog", 30), thread("late", 40)
HOLDER = thread("app", 10, 9000, name="holder")


def worker(number):
    return thread("app", 10, 11 + number, name="worker")


def first_wait(store, *words):
    return lookback_json("why", "--dir", store, "--comm=app", "--limit=1", *words)["waits"][0]


def text(store):
    return " ".join(lookback("why", "--dir", store, "--comm=app", "--limit=1").stdout.split())


def names(threads):
    return [who["name"] for who in threads]


def users(entry):
    return [user["threads"][0]["comm"] for user in entry["cpus"]["users"]]


def call(start_ms, length_ms, waker=DB, **fields):
    return waiting(APP, CALL, start_ms, length_ms, "network", waker=waker, **fields)


def test_a_waker_is_blamed_only_for_what_it_did_during_the_wait(make_store):
    records = call(6000, 400) + running(DB, "main;keys", 6000, 400)
    records += waiting(DB, POLL, 0, 6000, "poll") + waiting(DB, POLL, 6400, 3600, "poll")
    entry = first_wait(make_store(*timed_windows([0], records)))
    (step,) = entry["chain"]
    assert (step["activity"]["reason"], step["activity"]["frames"]) == (None, ["keys", "main"])
    assert step["activity"]["share"] == 1 and entry["doubt"] is None


def test_a_wait_across_windows_has_its_waker_for_all_of_its_time(make_store):
    records = call(5000, 16000) + running(DB, "main;scan", 5000, 15000)
    records += running(DB, "main;reply", 20000, 1000)
    (step,) = first_wait(make_store(*timed_windows(range(3), records)))["chain"]
    assert names(step["threads"]) == ["db"] and step["share"] == 1
    assert step["activity"]["frames"] == ["scan", "main"]


def test_a_waker_with_very_many_records_keeps_its_shares(make_store):
    records = call(0, 60000)
    for start in range(0, 60000, 1000):
        records += running(DB, "main;scan", start, 750)
        records += waiting(DB, "main;fsync", start + 750, 250, "disk")
    (step,) = first_wait(make_store(*timed_windows(range(6), records)))["chain"]
    assert step["activity"]["share"] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    "count, gap_ms, barged_at",
    [(5, 2, None), (5, 2, 1), (5, 2, 3), (2000, 0.05, None)],
    ids=["in turn", "the second is woken by a barger", "the fourth is", "2000 waiters"],
)
def test_a_convoy_leads_to_the_holder(make_store, count, gap_ms, barged_at):
    barger = thread("app", 10, 9001, name="barger")
    records = running(HOLDER, "run;rebuild", 1000, 3000) + running(barger, "run;parse", 1000, 3100)
    for n in range(count):
        waker = HOLDER if n == 0 else barger if n == barged_at else worker(n - 1)
        records += waiting(worker(n), GET, 1000, 3000 + n * gap_ms, "lock", waker=waker)
    store = make_store(*timed_windows([0], records))
    for words in [], [f"--tid={worker(count - 1)['tid']}"]:
        (step,) = first_wait(store, *words)["chain"]
        assert names(step["threads"]) == ["holder"] and step["share"] > 0.95 and step["handed_on"]
        assert step["activity"]["frames"] == ["rebuild", "run"]


def test_several_wakers_have_their_shares_and_units(make_store):
    db, cache = thread("db", 20, unit="db.service"), thread("cache", 21, unit="cache.service")
    store = make_store(*timed_windows([0], call(0, 3000, db) + call(4000, 1000, cache)))
    (step,) = first_wait(store)["chain"]
    found = [(each["threads"][0]["unit"], each["share"]) for each in (step, *step["other_wakers"])]
    assert found == [("db.service", 0.75), ("cache.service", 0.25)]
    assert "by db[20] in db.service (75%)" in text(store)
    assert "also by cache[21] in cache.service (25%)" in text(store)


def test_a_hang_is_not_blamed_on_who_ended_the_brief_waits_before_it(make_store):
    records = call(0, 100) + running(DB, "main;reply", 0, 100) + call(200, 20000)
    store = make_store(*timed_windows([0], records))
    entry = first_wait(store)
    assert (entry["chain"], entry["doubt"]) == ([], "no_waker")
    assert "nothing has woken it yet" in text(store)


def test_a_cpu_shortage_is_not_blamed_on_a_process_that_started_after_it(make_store):
    records = waiting(APP, "main", 1000, 1000, "runqueue") + running(HOG, "main", 1000, 1000)
    records += running(LATE, "main", 2000, 8000)
    entry = first_wait(make_store(*timed_windows([0], records, cpus=1)))
    assert users(entry) == ["hog"] and entry["cpus"]["users"][0]["cpus"] == pytest.approx(1)


@pytest.mark.parametrize("seconds, count", [(1, 1), (1, 100), (4, 1), (4, 100)])
def test_sums_do_not_say_who_caused_a_passing_cpu_shortage(make_store, seconds, count):
    samples = (
        wait(APP, "main", seconds * SECOND, "runqueue", count),
        cpu(HOG, "main", seconds * SECOND),
        cpu(LATE, "main", (10 - seconds) * SECOND),
    )
    store = make_store(window(0, *samples, cpus=1))
    entry = first_wait(store)
    assert users(entry) == [] and entry["doubt"] == "no_times" and "late" not in text(store)


@pytest.mark.parametrize("idle_s, named", [(0, ["hog"]), (10, [])])
def test_sums_say_who_had_the_cpus_in_a_steady_shortage(make_store, idle_s, named):
    samples = wait(APP, "main", 2 * SECOND, "runqueue", 100), cpu(HOG, "main", 10 * SECOND)
    host = {"user_us": 10 * SECOND, "idle_us": idle_s * SECOND}
    windows = [window(i, *samples, cpus=1 + idle_s // 10, host=host) for i in range(6)]
    assert users(first_wait(make_store(*windows))) == named


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("waited, scanned, known", [(9, 8, True), (8, 3, False), (7, 7, False)])
def test_steady_short_waits_show_what_the_waker_mostly_did(
    make_store, timed, waited, scanned, known
):
    """In tenths of the time. The waker polls for the rest of the waiter's, and reads for a part."""
    others = [
        (POLL, "poll", 10 - waited),
        ("main;read", "disk", (waited - scanned) // 2),
        (GET, "lock", (waited - scanned) // 2),
    ]
    records = []
    for ms in range(0, 10000, 100):
        records += call(ms, 1, weight_ms=10 * waited) + running(DB, "main;scan", ms, 10 * scanned)
        for stack, reason, tenths in filter(lambda other: other[2], others):
            records += waiting(DB, stack, ms + 99, 1, reason, weight_ms=10 * tenths)
    sums = [{**record, "timed": False, "records": 0} for record in records]
    entry = first_wait(make_store(*timed_windows([0], records) if timed else [window(0, *sums)]))
    activity = entry["chain"][0]["activity"]
    assert (activity and activity["frames"]) == (["scan", "main"] if known else None)
    assert (entry["doubt"] is None) == known


def test_one_sampled_wait_does_not_outweigh_the_wakers_samples(make_store):
    records = call(1000, 400) + running(DB, "main;scan", 1000, 300)
    records += waiting(DB, "main;scan", 1300, 3, "runqueue", weight_ms=640)
    activity = first_wait(make_store(*timed_windows([0], records)))["chain"][0]["activity"]
    assert (activity["reason"], activity["share"]) == (None, 0.75)


def test_a_share_counts_the_time_of_which_nothing_was_recorded(make_store):
    records = call(1000, 400) + running(DB, "main;scan", 1000, 160)
    activity = first_wait(make_store(*timed_windows([0], records)))["chain"][0]["activity"]
    assert (activity["frames"], activity["share"]) == (["scan", "main"], 0.4)


def test_waiters_that_woke_each_other_are_not_said_to_have_held_the_lock(make_store):
    samples = [wait(worker(n), GET, SECOND, "lock", 99, waker=worker(1 - n)) for n in range(2)]
    assert "woken by one of them" in text(make_store(window(0, *samples)))


def test_a_quota_is_used_by_who_ran_before_the_throttling(make_store):
    app, hog = thread("app", 10, cgroup="/shop"), thread("hog", 30, cgroup="/shop")
    records = running(LATE, "main", 0, 2000)
    for start in range(0, 2000, 100):
        records += running(hog, "main", start, 20)
        records += waiting(app, "main", start + 20, 80, "throttled")
    entry = first_wait(make_store(*timed_windows([0], records)))
    assert entry["cpus"]["cgroup"] == "/shop" and users(entry) == ["hog"]


def tiers():
    each = [APP, *(thread(f"tier{n}", 100 + n) for n in range(5))]
    return [waiting(a, CALL, 0, 9000, "network", waker=b)[0] for a, b in zip(each, each[1:])]


BUSY = running(DB, "main;work", 0, 10000)
DOUBTS = {
    "short_waits": (
        timed_windows([0], BUSY + [call(ms, 1, weight_ms=10)[0] for ms in range(0, 9000, 20)]),
        1,
        "the waits are too short to see what it did meanwhile",
    ),
    "no_times": (
        [window(0, wait(APP, CALL, SECOND, "network", 9, waker=DB), cpu(DB, "work", 9 * SECOND))],
        1,
        "the data has only sums",
    ),
    "few_records": (
        timed_windows([0], call(0, 1000) + running(DB, "main;work", 900, 5000)),
        1,
        "too little was recorded",
    ),
    "no_waker": (timed_windows([0], BUSY + call(0, 1000, None)), 0, "was not recorded"),
    "long_chain": (timed_windows([0], tiers()), 3, "the chain goes on"),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_ends_the_chain_and_is_said(make_store, doubt):
    windows, steps, sentence = DOUBTS[doubt]
    store = make_store(*windows)
    entry = first_wait(store)
    assert (entry["doubt"], len(entry["chain"])) == (doubt, steps)
    assert doubt == "long_chain" or not any(step["activity"] for step in entry["chain"])
    assert sentence in text(store)

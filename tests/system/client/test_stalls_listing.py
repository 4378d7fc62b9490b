"""How `stalls` and `why` group and explain stalls, on stores with known contents."""

import pytest
from paths import ROOT
from stores import lookback, lookback_json, moment_ns, running, thread, timed_windows, waiting

EVIDENCE, STALL, HELD_UP, RIVAL = range(4)
CALL = "main;call;recv@/lib/libc.so.6"
GET = "run;get;pthread_mutex_lock@/lib/libc.so.6"
APP, DB = thread("app", 10), thread("db", 20)
HOLDER = thread("app", 10, 9000, name="holder")
VERSION_1 = ROOT / "tests/system/store/version-1"


def worker(number):
    return thread("app", 10, 11 + number, name="worker")


def stall(who, stack, start_ms, length_ms, reason, role=STALL, **fields):
    return waiting(who, stack, start_ms, length_ms, reason, role=role, **fields)


def run_stall(who, stack, start_ms, length_ms):
    return stall(who, stack, start_ms, length_ms, None) + running(who, stack, start_ms, length_ms)


def windows_of(records, count=1):
    """The records are in their own parts and in the stalls part. There, each window has a wait
    from its start."""
    windows = timed_windows(range(count), records)
    for each in windows:
        pieces = each["samples"]
        each["samples"] = [
            {**piece, "role": EVIDENCE, "rival_cpus": 0}
            for piece in pieces
            if piece.get("reason") or not piece.get("role")
        ]
        for piece in pieces:
            total = piece.get("longest_us", piece["total"])
            each["samples"].append({**piece, "kind": "stalls", "total": total})
    return windows


@pytest.fixture(scope="module")
def store_of(make_store):
    return lambda records, count=1: make_store(*windows_of(records, count))


def stalls(store, *words):
    return lookback_json("stalls", "--dir", store, *words)["stalls"]


def lines(store, *words, **environment):
    return lookback("stalls", "--dir", store, *words, **environment).stdout.splitlines()[1:]


def times(found):
    return [((each["start_ns"] - moment_ns(0)) / 1e6, each["duration_us"] / 1e3) for each in found]


def tids(found):
    return [[who["tid"] for who in each["threads"]] for each in found]


def convoy(count, start_ms, length_ms):
    records = running(HOLDER, "run;rebuild", start_ms, length_ms)
    for n in range(count):
        waker = worker(n - 1) if n else HOLDER
        records += stall(worker(n), GET, start_ms, length_ms + n / 100, "lock", waker=waker)
    return records


@pytest.mark.parametrize("count", [3, 2000])
def test_one_cause_is_one_line(store_of, count):
    store = store_of(convoy(count, 1000, 500))
    (found,) = stalls(store)
    assert len(found["threads"]) == count and found["reason"] == "lock"
    (line,) = lines(store)
    assert "22:20:01.000" in line and line.endswith("holder/9000 was running in rebuild ← run")


def test_two_causes_at_once_are_two_lines(store_of):
    other = stall(APP, CALL, 1100, 500, "network", waker=DB) + running(DB, "main;scan", 1100, 500)
    found = stalls(store_of(convoy(2, 1000, 500) + other))
    assert [sorted(each) for each in tids(found)] == [[11, 12], [10]]


def test_one_cause_at_two_times_is_two_lines(store_of):
    found = stalls(store_of(convoy(1, 1000, 500) + convoy(1, 2000, 300)))
    assert times(found) == [(1000, 500), (2000, 300)]


def test_who_continued_a_stopped_process_does_not_tie_it_to_another_stall(store_of):
    records = stall(DB, "main", 1000, 500, "stopped", waker=HOLDER) + convoy(1, 1000, 500)
    assert tids(stalls(store_of(records))) == [[11], [20]]


def test_a_blocked_loop_leads_the_clients_that_it_held_up(store_of):
    client = stall(APP, CALL, 990, 430, "network", HELD_UP, waker=DB)
    store = store_of(client + run_stall(DB, "main;keys", 1000, 400))
    (found,) = stalls(store)
    assert (found["reason"], found["frames"]) == (None, ["keys", "main"])
    assert tids([found]) == [[20, 10]] and times([found]) == [(1000, 400)]
    assert "db[20] +1" in lines(store)[0]


def test_a_wait_for_a_lock_leads_the_blocked_loop_that_held_it(store_of):
    waiter = stall(worker(0), GET, 1000, 400, "lock", waker=HOLDER)
    (found,) = stalls(store_of(waiter + run_stall(HOLDER, "run;rebuild", 1000, 400)))
    assert found["reason"] == "lock" and tids([found]) == [[11, 9000]]


def test_a_stall_with_a_small_part_does_not_lead(store_of):
    waiter = stall(worker(0), GET, 1900, 100, "lock", waker=HOLDER)
    (found,) = stalls(store_of(waiter + run_stall(HOLDER, "run;rebuild", 1000, 1000)))
    assert found["reason"] is None and tids([found]) == [[9000, 11]]


def test_a_cause_of_less_than_half_is_said_to_be_a_part(store_of):
    records = stall(APP, CALL, 0, 1000, "network", waker=DB) + running(DB, "main;scan", 0, 400)
    records += waiting(DB, "main;fsync", 400, 300, "disk") + waiting(DB, GET, 700, 300, "lock")
    assert "in part, db[20] was running in scan" in lines(store_of(records))[0]


@pytest.mark.parametrize("between_jobs", ["idle", "poll"])
@pytest.mark.parametrize(
    "reason, callee",
    [
        ("lock", "java.util.concurrent.locks.ReentrantLock.lock"),
        ("condition", "java.util.concurrent.ArrayBlockingQueue.take"),
    ],
)
@pytest.mark.parametrize(
    "held_ms, cause",
    [(400, "in part, holder/9000 was sleeping in Shop.query_[j]"), (100, "woken by holder/9000")],
)
def test_a_worker_that_jumped_the_queue_is_no_cause_while_it_had_no_job(
    store_of, between_jobs, reason, callee, held_ms, cause
):
    pool = "org.eclipse.jetty.util.thread.QueuedThreadPool.run_[j]"
    query = f"{pool};Shop.query_[j]"
    records = stall(worker(0), f"{query};{callee}_[j]", 1000, 1000, reason, waker=HOLDER)
    records += waiting(HOLDER, pool, 500, 1500 - held_ms, between_jobs)
    records += waiting(HOLDER, query, 2000 - held_ms, held_ms, "sleep")
    (line,) = lines(store_of(records), COLUMNS="200")
    assert line.endswith(cause)


@pytest.mark.parametrize("rival_ms, cause", [(500, "db[20] had 100%"), (20, "unrecorded")])
def test_a_wait_for_a_cpu_is_blamed_on_a_rival_that_had_it(make_store, rival_ms, cause):
    windows = windows_of(stall(APP, "main", 1000, 500, "runqueue", rival_cpus=1))
    (rival,) = stall(DB, "", 1000, 500, None, RIVAL, waker=APP)
    windows[0]["samples"].append({**rival, "kind": "stalls", "total": rival_ms * 1000})
    assert cause in lines(make_store(*windows))[0]


def test_a_starved_holder_is_shown_where_it_was_during_the_wait(store_of):
    records = stall(worker(0), GET, 1000, 400, "lock", waker=HOLDER)
    records += stall(HOLDER, "run;earlier", 800, 600, "runqueue")
    (found,) = stalls(store_of(records + running(HOLDER, "run;rebuild", 1100, 80)))
    activity = found["chain"][0]["activity"]
    assert (activity["reason"], activity["frames"]) == ("runqueue", ["rebuild", "run"])


@pytest.mark.parametrize("words", [[], ["--at=22:20:15"], ["--until=22:20:06"]])
def test_a_stall_across_windows_is_whole(store_of, words):
    (found,) = stalls(store_of(convoy(1, 5000, 18000), 3), *words)
    assert times([found]) == [(5000, 18000)] and not found["ongoing"]
    assert found["chain"][0]["activity"]["frames"] == ["rebuild", "run"]


@pytest.mark.parametrize(
    "reason, cause", [("lock", "nothing has woken it yet"), ("runqueue", "not known")]
)
def test_an_ongoing_stall_is_marked(store_of, reason, cause):
    store = store_of(stall(APP, GET, 5000, 60000, reason), 2)
    (found,) = stalls(store)
    assert found["ongoing"] and times([found]) == [(5000, 15000)]
    assert "15s+" in lines(store)[0] and lines(store)[0].endswith(cause)


@pytest.fixture(scope="module")
def several(store_of):
    records = convoy(1, 1000, 60) + convoy(1, 2000, 300) + convoy(2, 6000, 900)
    return store_of(records + stall(DB, "main;save;fsync", 4000, 200, "disk"))


@pytest.mark.parametrize(
    "option, starts",
    [
        ("--limit=0", [2000, 4000, 6000]),
        ("--min=50ms", [1000, 2000, 4000, 6000]),
        ("--min=300ms", [2000, 6000]),
        ("--limit=2", [2000, 6000]),
        ("--comm=db", [4000]),
        ("--reason=lock", [2000, 6000]),
        ("--match=fsync", [4000]),
        ("--tid=12", [6000]),
        ("--since=22:20:05", [6000]),
    ],
)
def test_options_choose_the_stalls(several, option, starts):
    assert [start for start, _ in times(stalls(several, option))] == starts


def test_a_limit_says_how_many_it_left_out(several):
    assert lookback_json("stalls", "--dir", several, "--limit=1")["more"] == 2
    assert "1 longest of at least 3" in lookback("stalls", "--dir", several, "-n1").stderr


def test_stalls_that_were_not_kept_are_counted(make_store):
    (window,) = windows_of(convoy(1, 1000, 500))
    store = make_store({**window, "stalls_dropped": 7})
    assert "7 stalls of single threads were not kept" in lookback("stalls", "--dir", store).stderr


def test_a_cause_need_not_be_selected(several):
    (found,) = stalls(several, "--tid=12")
    assert found["chain"][0]["threads"][0]["name"] == "holder"


def test_why_at_explains_the_stall_of_that_moment_whole(several):
    words = "why", "--dir", several, "--at=22:20:02.1"
    assert times(lookback_json(*words)["stalls"]) == [(2000, 300)]
    text = lookback(*words).stdout
    assert text.startswith("Stall: lock 300ms at ") and "22:20:02.000" in text
    assert "held by holder/9000" in text and "in rebuild ← run" in text


@pytest.mark.parametrize("at, compared", [("22:20:08.5", False), ("22:20:08", True)])
def test_a_moment_is_not_compared_with_the_one_before(store_of, at, compared):
    store = store_of(running(APP, "main", 0, 10000))
    assert lookback_json("why", "--dir", store, f"--at={at}")["compared"] == compared


def test_why_over_a_range_explains_its_worst_stall(several):
    assert tids(lookback_json("why", "--dir", several)["stalls"]) == [[12, 11]]
    assert "\nWorst stall: lock 900ms at " in lookback("why", "--dir", several).stdout


@pytest.mark.parametrize("columns", [40, 60, 80])
def test_lines_fit_a_narrow_terminal(several, columns):
    shown = lines(several, COLUMNS=str(columns))
    assert len(shown) == 3 and max(map(len, shown)) <= columns and "300ms" in shown[0]


@pytest.mark.parametrize("words", [["stalls"], ["why"], ["why", "--at=22:20:01"]])
def test_hostile_names_stay_text(store_of, words):
    evil = thread("\x1b[2J\n%s%n", 30, 31, name="\x1b]0;x\x07" + "é" * 400, unit="\x9b1m\r")
    records = stall({**evil, "tid": 32}, "\x1b[1m%n", 1000, 500, "lock", waker=evil)
    text = lookback(*words, "--dir", store_of(records + running(evil, "\a%n", 1000, 500))).stdout
    assert "%n" in text and all(line.isprintable() for line in text.split("\n"))


@pytest.mark.parametrize("damage", [{"longest_us": 2**62}, {"total": 0}, {"total": 2**62}])
def test_damaged_records_hide_no_other_stall(make_store, damage):
    windows = windows_of(stall(DB, "main;save;fsync", 4000, 200, "disk"))
    damaged = convoy(2, 1000, 500) + stall(APP, "main", 2000, 500, "runqueue", rival_cpus=1)
    windows[0]["samples"] += [{**each, "kind": "stalls", **damage} for each in damaged]
    assert [20] in tids(stalls(make_store(*windows)))


def test_a_store_of_release_1_says_that_it_was_not_searched():
    result = lookback("stalls", "--dir", VERSION_1)
    assert result.stdout == "" and "did not look for stalls" in result.stderr
    assert "no stall of" not in result.stderr


def test_why_at_in_a_store_of_release_1_gives_the_range_that_it_rests_on():
    answer = lookback_json("why", "--dir", VERSION_1, "--at=23:30:35.5")
    assert answer["stalls"] == [] and answer["waits"]
    assert answer["end_ns"] - answer["start_ns"] == 5 * 10**9
    assert not any(step["activity"] for each in answer["waits"] for step in each["chain"])

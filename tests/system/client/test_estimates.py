"""Counts and shares say what they rest on, on stores with known contents."""

import pytest
from stores import (
    NS,
    START,
    counters,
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

WORKER = thread("app", 10, 11, name="worker")
HOLDER = thread("app", 10, 12, name="holder")
THRESHOLD_US = 10_000


def sampled(who, length_us, records=1, reason="lock", **fields):
    """So many samples of waits of one length, as the daemon writes them."""
    each = THRESHOLD_US // length_us
    known = {"records": records, "count_variance": records * each * (each - 1)}
    fields = {"longest_us": length_us, "longest_start_ns": START * NS, **known, **fields}
    return wait(who, "main;take", records * THRESHOLD_US, reason, records * each, **fields)


def answers(store, *words):
    """The first wait of `why`, as JSON and as text, and the cells WAITS and MEAN of `report`."""
    words = "--dir", store, *words
    first = lookback_json("why", "--limit=0", *words)["waits"][0]
    row = lookback("report", "--by=reason", *words).stdout.splitlines()[1].split()
    group = lookback_json("report", "--by=reason", *words)["groups"][0]
    assert group["count_basis"] == first["count_basis"]
    return first, lookback("why", "--limit=0", *words).stdout, row[3:5]


@pytest.mark.parametrize("release_1_0", [False, True])
def test_one_sample_is_not_ten_thousand_waits(make_store, release_1_0):
    sample = sampled(WORKER, 1) | ({"records": 0, "count_variance": 0} if release_1_0 else {})
    store = make_store(window(0, sample, counters(WORKER, voluntary=525, involuntary=70)))
    first, text, cells = answers(store)
    assert (first["count"], first["count_basis"], first["records"]) == (525, "few_samples", 1)
    assert ", at least 1 wait," in text and cells == ["1+", "-"]
    folded = lookback("folded", "--dir", store, "--kind=offcpu", "--count=samples")
    assert folded.stdout == "app;main;take;[wait:lock] 525\n"


def test_waits_for_a_cpu_are_bounded_by_all_switches(make_store):
    samples = sampled(WORKER, 1, reason="runqueue"), counters(WORKER, voluntary=525, involuntary=70)
    assert answers(make_store(window(0, *samples)))[0]["count"] == 595


def test_an_estimate_is_marked_and_recorded_waits_are_not(make_store):
    first, text, cells = answers(make_store(window(0, sampled(WORKER, 1000, records=300))))
    assert (first["count"], first["count_basis"]) == (3000, "estimate")
    assert ", about 3000 waits," in text and cells == ["~3000", "~1ms"]

    exact = wait(WORKER, "main;take", 600_000, "lock", 3, records=3)
    first, text, cells = answers(make_store(window(0, exact, threshold_us=640_000)))
    assert first["count_basis"] == "exact" and ", 3 waits," in text and cells == ["3", "200ms"]


def test_many_exact_waits_do_not_vouch_for_one_sample(make_store):
    exact = wait(WORKER, "main;take", 5_000_000, "lock", 100, records=100)
    assert answers(make_store(window(0, exact, sampled(WORKER, 1))))[2] == ["101+", "-"]


def test_the_bound_is_of_the_whole_range(make_store):
    """The thread waits 100 times in each window, and one window in five has the sample."""
    windows = [
        window(i, counters(WORKER, voluntary=100), *([] if i % 5 else [sampled(WORKER, 20)]))
        for i in range(60)
    ]
    first, _, _ = answers(make_store(*windows), "--last=1h")
    assert (first["count"], first["count_basis"]) == (6000, "estimate")


def test_a_count_that_the_bound_has_cut_in_many_threads_is_no_estimate(make_store):
    """Each thread waits 20 times, and one in five has the sample."""
    threads = [thread("app", 10, 100 + i) for i in range(1000)]
    samples = [sampled(who, 100) for who in threads[::5]]
    store = make_store(window(0, *samples, *(counters(who, voluntary=20) for who in threads)))
    (first,) = lookback_json("why", "--dir", store)["waits"]
    assert (first["count"], first["count_basis"]) == (200 * 20, "few_samples")


def test_a_mean_from_one_sample_is_no_slowdown(make_store):
    before = wait(WORKER, "main;take", 8_000_000, "poll", 80, records=80)
    after = wait(WORKER, "main;take", 8_800_000, "poll", 88, records=88)
    windows = [
        window(0, before, sampled(WORKER, 1, reason="poll"), cpu(WORKER, "main", 1_990_000)),
        window(1, after, cpu(WORKER, "main", 1_200_000)),
    ]
    assert lookback_json("why", "--dir", make_store(*windows), "--last=10s")["waits"] == []


@pytest.mark.parametrize("samples, few", [(2, True), (200, False)])
def test_a_share_of_a_few_samples_has_no_percentage(make_store, samples, few):
    woken = {"waker": HOLDER, "waker_stack": "main;update;unlock"}
    records = []
    for ms in range(0, samples * 40, 40):
        records += waiting(WORKER, "main;take", ms, 5, "lock", weight_ms=10, **woken)
        records += running(HOLDER, "main;update;sort", ms + 2)
    store = make_store(*timed_windows([0], records))
    first, text, _ = answers(store, "--tid=11")
    (step,) = first["chain"]
    assert step["few_samples"] == step["activity"]["few_samples"] == few
    top = lookback("top", "--dir", store, "--once").stdout
    report = lookback("report", "--dir", store, "--by=pid").stdout
    if few:
        assert "perhaps held by holder/12 (only 2 samples)" in text
        assert "meanwhile perhaps running (only 2 samples) in sort" in text
        assert " ? sort" in top and "sort (few samples)" in report
    else:
        assert "└ held by holder/12 until" in text
        assert "meanwhile running (100%) in sort" in text
        assert "100% sort" in top and "sort (100%)" in report


def test_sampled_waits_that_add_up_to_too_much_do_not_blame_the_holders_rest(make_store):
    """The holder fetches for 0.6 s under the lock, and the samples of its waiter weigh 3.84 s."""
    woken = {"waker": HOLDER, "waker_stack": "main;refresh;unlock"}
    records = []
    for ms in range(0, 9000, 1500):
        records += waiting(WORKER, "main;take", ms, 100, "lock", weight_ms=640, **woken)
        records += waiting(HOLDER, "main;refresh;fetch", ms, 100, "network")
        records += waiting(HOLDER, "main;rest", ms + 100, 1400, "sleep")
    store = make_store(*timed_windows([0], records))
    first = lookback_json("why", "--dir", store, "--tid=11")["waits"][0]
    activity = first["chain"][0]["activity"]
    assert (activity["frames"][0], activity["share"]) == ("fetch", 1)


def cause_of_replies(make_store, count, *steps):
    """What `why` says that the server did, while its client waited 100 ms for each reply. A step
    of the server is a function, a reason or None, and milliseconds."""
    records = []
    for ms in range(0, count * 500, 500):
        records += waiting(WORKER, "main;read", ms, 100, "network", waker=HOLDER)
        for function, reason, length_ms in steps:
            step = HOLDER, f"main;handle;{function}", ms, length_ms
            records += waiting(*step, reason) if reason else running(*step)
            ms += length_ms
    store = make_store(*timed_windows([0], records))
    return lookback_json("why", "--dir", store, "--tid=11")["waits"][0]["chain"][0]["activity"]


def test_being_preempted_by_the_woken_thread_does_not_hide_what_came_before(make_store):
    steps = ("find", "lock", 90), ("write", None, 10), ("write", "runqueue", 300)
    activity = cause_of_replies(make_store, 9, *steps)
    assert (activity["reason"], activity["frames"][0]) == ("lock", "find")


def test_a_server_that_lacks_nothing_but_a_cpu_is_said_to(make_store):
    steps = ("parse", "runqueue", 90), ("parse", None, 10), ("epoll_wait", "poll", 400)
    assert cause_of_replies(make_store, 9, *steps)["reason"] == "runqueue"


@pytest.mark.parametrize("count, few", [(2, True), (12, False)])
def test_many_light_samples_do_not_vouch_for_a_few_heavy_ones(make_store, count, few):
    """Each heavy one is a sample of waits of 5 ms, under a threshold of 320 ms."""
    records = waiting(WORKER, "main;read", 0, 200 + count * 320, "network", waker=HOLDER)
    records += running(HOLDER, "main;handle;parse", 0, 200)
    for ms in range(200, 200 + count * 320, 320):
        records += waiting(HOLDER, "main;handle;find", ms, 5, "lock", weight_ms=320)
    store = make_store(*timed_windows([0], records))
    first = lookback_json("why", "--dir", store, "--tid=11")["waits"][0]
    activity = first["chain"][0]["activity"]
    assert activity["records"] == 20 + count
    assert (activity["reason"], activity["few_samples"]) == ("lock", few)

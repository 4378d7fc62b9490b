"""Counts and shares say what they rest on, on stores with known contents."""

import pytest
from stores import NS, START, counters, cpu, lookback, lookback_json, thread, wait, window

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
    waits = sampled(WORKER, 1000, samples, waker=HOLDER, waker_stack="main;update;unlock")
    store = make_store(window(0, waits, cpu(HOLDER, "main;update;sort", samples * 10_000)))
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
        assert "usually held by holder/12 until" in text
        assert "meanwhile usually running (100%) in sort" in text
        assert "100% sort" in top and "sort (100%)" in report


@pytest.mark.parametrize("exact, doing", [(False, "fetch"), (True, "rest")])
def test_sampled_waits_that_add_up_to_too_much_do_not_blame_the_holders_rest(
    make_store, exact, doing
):
    """The holder fetches for 1.6 s under the lock. Six samples of 640 ms can be of waits that took
    as long in all, but 3.84 s that were timed need another cause."""
    woken = {"waker": HOLDER, "waker_stack": "main;refresh;unlock", "longest_start_ns": START * NS}
    basis = {"records": 42} if exact else {"records": 6, "count_variance": 6 * 7 * 6}
    samples = [
        wait(WORKER, "main;take", 6 * 640_000, "lock", 42, longest_us=99_000, **basis, **woken),
        wait(HOLDER, "main;refresh;fetch", 1_600_000, "network", 16, records=16),
        wait(HOLDER, "main;rest", 8_400_000, "sleep", 16, records=16),
    ]
    first = lookback_json("why", "--dir", make_store(window(0, *samples)), "--tid=11")["waits"][0]
    assert first["chain"][0]["activity"]["frames"][0] == doing


def coarse(who, stack, records, reason, **fields):
    """So many samples of waits of 20 ms, under a threshold of 320 ms."""
    basis = {"records": records, "count_variance": records * 16 * 15, "longest_us": 20_000}
    return wait(who, stack, records * 320_000, reason, records * 16, **basis, **fields)


def cause_of_a_reply(make_store, *servers_samples):
    """What `why` says that the server did, while its client waited 2.88 s for replies."""
    woken = {"waker": HOLDER, "waker_stack": "main;handle;write;wake_[k]"}
    store = make_store(
        window(0, coarse(WORKER, "main;read", 9, "network", **woken), *servers_samples)
    )
    return lookback_json("why", "--dir", store, "--tid=11")["waits"][0]["chain"][0]["activity"]


@pytest.mark.parametrize("preemptions", [1, 5])
def test_being_preempted_by_the_woken_thread_does_not_hide_what_came_before(
    make_store, preemptions
):
    activity = cause_of_a_reply(
        make_store,
        cpu(HOLDER, "main;handle;write;send_[k]", 140_000),
        coarse(HOLDER, "main;handle;write;schedule_[k]", preemptions, "runqueue"),
        coarse(HOLDER, "main;handle;find", 7, "lock"),
    )
    assert (activity["reason"], activity["frames"][0]) == ("lock", "find")


def test_a_server_that_lacks_nothing_but_a_cpu_is_said_to(make_store):
    activity = cause_of_a_reply(
        make_store,
        cpu(HOLDER, "main;handle;parse", 200_000),
        coarse(HOLDER, "main;handle;write;schedule_[k]", 8, "runqueue"),
        coarse(HOLDER, "main;epoll_wait", 5, "poll"),
    )
    assert activity["reason"] == "runqueue"


@pytest.mark.parametrize("records, few", [(2, True), (12, False)])
def test_many_light_samples_do_not_vouch_for_a_few_heavy_ones(make_store, records, few):
    activity = cause_of_a_reply(
        make_store,
        cpu(HOLDER, "main;handle;parse", 200_000),
        coarse(HOLDER, "main;handle;find", records, "lock"),
    )
    assert activity["records"] == 20 + records
    assert (activity["reason"], activity["few_samples"]) == ("lock", few)

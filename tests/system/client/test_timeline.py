import re

import pytest
from stores import (
    NS,
    START,
    cpu,
    lookback,
    lookback_json,
    moment_ns,
    running,
    thread,
    timed_windows,
    waiting,
    window,
)

STEADY, BACKUP, CRON = thread("steady"), thread("backup"), thread("cron")
GAP = range(20, 24)
BURSTS = {
    10: [cpu(BACKUP, "main;compress", 15_000_000)],
    11: [cpu(BACKUP, "main;compress", 14_000_000)],
    26: [cpu(CRON, "main;scan", 8_000_000)],
}


@pytest.fixture(scope="module")
def store(make_store):
    """Five minutes with two CPUs always busy, two bursts and a gap."""
    steady = cpu(STEADY, "main;serve", 20_000_000)
    return make_store(*(window(i, steady, *BURSTS.get(i, [])) for i in range(30) if i not in GAP))


def test_steps_have_rates_and_a_gap_has_none(store):
    timeline = lookback_json("timeline", "--dir", store)
    rates = [step["per_second"] for step in timeline["steps"]]
    assert timeline["step_s"] == 10 and len(rates) == 30
    assert (rates[0], rates[10], rates[26]) == (2e6, 3.5e6, 2.8e6)
    assert [i for i, rate in enumerate(rates) if rate is None] == list(GAP)


def test_peak_is_led_by_what_rose_and_not_by_what_is_heaviest(store):
    peaks = lookback_json("timeline", "--dir", store)["peaks"]
    assert [
        (p["start_ns"] // NS - START, p["end_ns"] // NS - START, p["group"], p["function"])
        for p in peaks
    ] == [(100, 120, "backup", "compress"), (260, 270, "cron", "scan")]


@pytest.mark.parametrize("step", ["7s", "1m", "1h"])
def test_any_step_keeps_the_total_and_a_gap_does_not_dilute_it(store, step):
    timeline = lookback_json("timeline", "--dir", store, "--step", step, "--comm", "steady")
    steps = [step for step in timeline["steps"] if step["recorded_s"]]
    assert sum(step["total"] for step in steps) == timeline["total"]
    assert {step["per_second"] for step in steps} == {2e6}


def test_chart_tells_a_gap_from_zero(store):
    text = lookback("timeline", "--dir", store, "--comm", "backup", COLUMNS="60").stdout
    lowest = [line for line in text.splitlines() if "│" in line][-1].split("│")[1]
    assert lowest == " " * 10 + "██" + " " * 8 + "░" * 4 + " " * 6
    assert "22:21:40" in text and "compress" in text


def test_folded_text_is_one_step():
    result = lookback("timeline", "--input", "-", stdin="app;main;work 30\napp;main 10\n")
    assert "no times" in result.stderr and "work (75%)" in result.stdout


def test_steps_shorter_than_data_without_times_share_it_and_say_so(store):
    options = ["--dir", store, "--at=22:21:45", "--step=100ms"]
    timeline = lookback_json("timeline", *options)
    assert timeline["untimed_s"] == 10
    assert [step["per_second"] for step in timeline["steps"]] == [3.5e6] * 100
    assert "has only sums over 10s" in lookback("timeline", *options).stderr
    assert "only sums" not in lookback("timeline", "--dir", store).stderr


RECORDS = [
    *running(STEADY, "main;serve", 0, 60_000),
    *running(CRON, "main;prepare", 19_000, 10),
    *running(CRON, "main;scan", 19_800, 400),
    *running(BACKUP, "main;compress", 41_200, 80),
    *waiting(CRON, "main;flush", 8950, 11_300, "disk"),
    *waiting(BACKUP, "main;nap", 30_120, 1, "sleep", weight_ms=10),
]


@pytest.fixture(scope="module")
def timed(make_store):
    """A minute with one CPU always busy, and two brief bursts. One crosses a window's end."""
    return ["--dir", make_store(*timed_windows(range(6), RECORDS))]


def totals_by_ms(timeline):
    steps = [step for step in timeline["steps"] if step["total"]]
    return {(step["start_ns"] - moment_ns(0)) // 10**6: step["total"] for step in steps}


@pytest.mark.parametrize("more", [[], ["--match=main"], ["--by=module"], ["--debuginfo"]])
def test_steps_of_100ms_are_exact(timed, more):
    timeline = lookback_json("timeline", *timed, "--step=100ms", *more)
    expected = {ms: 100_000 for ms in range(0, 60_000, 100)}
    expected |= {ms: 200_000 for ms in range(19_800, 20_200, 100)}
    assert totals_by_ms(timeline) == expected | {19_000: 110_000, 41_200: 180_000}
    assert timeline["untimed_s"] == 0


def test_a_wait_lies_in_the_steps_that_it_lasted(timed):
    timeline = lookback_json("timeline", *timed, "--step=100ms", "--kind=offcpu")
    expected = {ms: 100_000 for ms in range(9000, 20_200, 100)}
    assert totals_by_ms(timeline) == expected | {8900: 50_000, 20_200: 50_000, 30_100: 10_000}


def test_brief_peak_is_explained_by_its_own_samples(timed):
    peaks = lookback_json("timeline", *timed, "--step=100ms")["peaks"]
    assert [(p["start_ns"], p["end_ns"], p["group"], p["function"]) for p in peaks] == [
        (moment_ns(19_800), moment_ns(20_200), "cron", "scan"),
        (moment_ns(41_200), moment_ns(41_300), "backup", "compress"),
    ]
    assert peaks[0]["group_percent"] == peaks[0]["function_percent"] == 50


@pytest.mark.parametrize("step", ["150ms", "7s", "10s", "1m"])
def test_each_step_has_what_its_range_has(timed, step):
    asked = ["--since=22:20:18.050", "--until=22:20:20.730" if "ms" in step else "--until=22:20:51"]
    timeline = lookback_json("timeline", *timed, *asked, "--kind=wall", "--step", step)
    for each in timeline["steps"]:
        since = max(each["start_ns"], timeline["start_ns"])
        until = min(each["end_ns"], timeline["end_ns"])
        report = lookback_json("report", *timed, "--kind=wall", "--since", since, "--until", until)
        assert (each["total"], each["recorded_s"]) == (report["total"], report["recorded_s"])


@pytest.mark.parametrize(
    "options, step", [("--at=22:20:20", "100ms"), ("--last=30s", "500ms"), ("--last=1m", "1s")]
)
def test_step_of_a_short_range_is_shorter_than_a_window(timed, options, step):
    assert f"in steps of {step}\n" in lookback("timeline", *timed, options).stdout


def test_chart_of_a_second_has_fractions(timed):
    chart = lookback("timeline", *timed, "--at=22:20:20", "--step=1ms")
    assert "using the shortest step, 100ms" in chart.stderr
    assert re.search(r"22:20:20\.000 +22:20:20\.500", chart.stdout)
    assert re.search(r"22:20:20 +22:20:20\.200 +200ms", chart.stdout)


def test_windows_that_end_late_lose_nothing(make_store):
    records = running(STEADY, "main;serve", 0, 30_000)
    store = ["--dir", make_store(*timed_windows(range(3), records, late_ms=42))]
    for step in ["100ms", "10s"]:
        timeline = lookback_json("timeline", *store, "--step", step)
        totals = list(totals_by_ms(timeline).values())
        assert sum(totals) == timeline["total"] == 29_950_000
        assert set(totals[1:]) == {timeline["step_s"] * 10**6}


def test_range_with_and_without_times_has_each_at_its_precision(make_store):
    old = window(-1, cpu(CRON, "main;old", 1_000_000))
    store = ["--dir", make_store(old, *timed_windows([0], running(CRON, "main;new", 4000, 500)))]
    assert lookback_json("timeline", *store)["step_s"] == 10
    totals = totals_by_ms(lookback_json("timeline", *store, "--step=1s"))
    assert totals == {ms: 100_000 for ms in range(-10_000, 0, 1000)} | {4000: 500_000}

import pytest
from stores import NS, START, cpu, lookback, lookback_json, thread, window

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

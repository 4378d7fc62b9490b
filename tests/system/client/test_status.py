import subprocess

import pytest
from stores import NS, START, cpu, lookback, lookback_json, thread, window


@pytest.fixture(scope="module")
def store(make_store):
    fields = dict(lost={"cpu": 10_000}, stack_ends={"whole": 99, "no_row": 1})
    contents = [cpu(thread("app"), "main", 990_000), cpu(thread("app"), "[lost]", 10_000)]
    return make_store(*(window(i, *contents, **fields) for i in (0, 1, 4)))


def test_store_alone_has_its_range_size_gaps_and_losses(store):
    status = lookback_json("status", "--dir", store)
    files = list(store.rglob("*.zst"))
    held = status["store"]
    assert (held["start_ns"], held["end_ns"]) == (START * NS, (START + 50) * NS)
    assert held["files"] == len(files) and held["bytes"] >= sum(f.stat().st_size for f in files)
    assert [(gap["start"], gap["end"]) for gap in held["gaps"]] == [
        ("2023-11-14T22:20:20+00:00", "2023-11-14T22:20:40+00:00")
    ]
    assert (status["recorded"]["cpu_us"], status["lost"]["cpu_us"]) == (3_000_000, 30_000)


def test_text_says_the_same(store):
    text = " ".join(lookback("status", "--dir", store).stdout.split())
    assert "holds 2023-11-14 22:20:00 to 22:20:50 (50s)" in text
    assert "gap 2023-11-14 22:20:20 to 22:20:40 (20s)" in text
    assert "times none: it has only sums" in text
    assert "3s on CPU (1% lost)" in text
    assert "99.0% of 300 are whole; the rest: 3 no row" in text


@pytest.mark.slow
def test_promtool_accepts_the_metrics(store):
    metrics = lookback("status", "--dir", store, "--prometheus").stdout
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    assert 'lookback_lost_seconds_total{kind="cpu"} 0.03\n' in metrics
    assert "lookback_store_gaps 1\n" in metrics


def test_metrics_tell_of_a_missing_daemon():
    assert lookback("status", "--prometheus", status=3).stdout.endswith("\nlookback_up 0\n")

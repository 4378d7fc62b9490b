import random
from collections import Counter

import pytest
from stores import START, cpu, lookback, lookback_json, thread, wait, window

APP = thread("app", unit="app.service")
BEFORE = {"main;parse": 2_000_000, "main;cache": 1_000_000, "main;steady": 3_000_000}
AFTER = {"main;parse": 5_000_000, "main;retry": 500_000, "main;steady": 3_050_000}
LAST = ["--last", "10s"]


def load(weights):
    return [cpu(APP, stack, us) for stack, us in weights.items()]


@pytest.fixture(scope="module")
def store(make_store):
    idle = wait(APP, "main;poll", 10_000_000, "poll", 0)
    return make_store(
        window(0, *load(BEFORE), idle),
        window(1, *load(BEFORE), idle),
        window(2, *load(AFTER), idle, wait(APP, "main;sync;schedule_[k]", 2_000_000, "disk")),
    )


def changes(*arguments):
    rows = lookback_json("diff", *arguments)["changes"]
    return [(row.get("function") or row["group"], row["before"], row["after"]) for row in rows]


EXPECTED = [("parse", 200_000, 500_000), ("retry", 0, 50_000), ("cache", 100_000, 0)]


@pytest.mark.parametrize(
    "against", ["10s", f"@{START}..@{START + 20}", "2023-11-14 22:20..22:20:20", "22:20..22:20:20"]
)
def test_growth_comes_first_per_second_and_noise_is_left_out(store, against):
    assert changes("--dir", store, *LAST, "--against", against) == EXPECTED


def test_against_a_saved_store(store, tmp_path):
    lookback("save", "--dir", store, "--until", f"@{START + 20}", "-o", tmp_path)
    assert changes("--dir", store, *LAST, "--against", tmp_path) == EXPECTED


def test_table_shows_what_is_new_and_gone(store):
    text = lookback("diff", "--dir", store, *LAST, "--against", "10s").stdout
    rows = [
        [cell for cell in line.split() if cell[0] not in "█▏▎▍▌▋▊▉"] for line in text.split("\n")
    ]
    assert "600ms/s before, 855ms/s after" in text
    assert "+300ms/s 200ms/s 500ms/s 2.50x app app parse".split() in rows
    assert "-100ms/s 100ms/s 0 gone app main > cache".split() in rows


def test_options_choose_the_rows(store):
    common = ["--dir", store, *LAST, "--against", "10s"]
    assert ("steady", 300_000, 305_000) in changes(*common, "--all")
    assert changes(*common, "--limit", "2") == [EXPECTED[0], EXPECTED[2]]
    assert ("main", 600_000, 855_000) in changes(*common, "--sort", "total")
    assert changes(*common, "--by", "unit") == [("app.service", 600_000, 855_000)]


def test_one_long_stall_is_no_noise(store):
    found = changes("--dir", store, *LAST, "--against", "10s", "--kind", "offcpu")
    assert found == [("sync", 0, 200_000)]


def test_stack_that_vanished_shows_though_its_function_stayed(make_store):
    moved = make_store(
        *(window(i, cpu(APP, f"{name};copy", 3_000_000)) for i, name in enumerate("ab"))
    )
    diff = lookback_json("diff", "--dir", moved, *LAST, "--against", "10s")
    assert diff["changes"] == []
    assert [(s["stack"], s["after"]) for s in diff["stacks"]] == [
        ("b;copy", 300_000),
        ("a;copy", 0),
    ]


def test_change_spread_over_callees_is_named_where_it_gathers(make_store):
    """Each new leaf has two samples, and encode recurs; parse grew by itself."""
    call = "entry_SYSCALL_64_[k];do_syscall_64_[k]"
    thin = {
        f"main;reply;encode;{'each;encode;' * (i % 3)}{call};op{i}_[k]": 20_202 for i in range(100)
    }
    spread = make_store(
        window(0, *load(BEFORE)), window(1, *load({**BEFORE, **thin, "main;parse": 9_000_000}))
    )
    arguments = ["--dir", spread, *LAST, "--against", "10s"]
    diff = lookback_json("diff", *arguments)
    assert [row["function"] for row in diff["changes"]] == ["parse"]
    assert [(row["function"], row["change"]) for row in diff["spread"]] == [("encode", 202_020)]
    assert "encode" in lookback("diff", *arguments).stdout


def test_callers_of_a_changed_function_are_not_listed(store):
    for kind in "cpu", "offcpu":
        diff = lookback_json("diff", "--dir", store, *LAST, "--against", "10s", "--kind", kind)
        assert diff["changes"] and diff["spread"] == []


def test_two_counts_are_scaled_to_one_length(store):
    against = f"@{START}..@{START + 20}"
    assert lookback("diff", "--dir", store, *LAST, "--against", against, "--folded").stdout == (
        "app;main;cache 1000000 0\n"
        "app;main;parse 2000000 5000000\n"
        "app;main;retry 0 500000\n"
        "app;main;steady 3000000 3050000\n"
    )


def test_flame_graph_has_both_sides(store, tmp_path):
    lookback("diff", "--dir", store, *LAST, "--against", "10s", "-o", tmp_path / "d.svg")
    assert all(name in (tmp_path / "d.svg").read_text() for name in ("<svg", "cache", "retry"))


def test_text_is_compared_by_shares_and_says_so(tmp_path):
    (tmp_path / "a").write_text("p;f 100\np;g 300\n")
    (tmp_path / "b").write_text("p;f 3000\np;g 1000\n")
    arguments = ["--input", tmp_path / "b", "--against", tmp_path / "a"]
    assert changes(*arguments) == [("f", 25, 75), ("g", 75, 25)]
    assert "shares" in lookback("diff", *arguments).stderr


def test_chance_alone_shows_nothing(make_store, tmp_path):
    """Each pair is two draws from one long-tailed load, at 99 Hz."""
    chance = random.Random(1)
    names = [f"main;f{i}" for i in range(300)]
    odds = [1 / (i + 1) for i in range(300)]
    draws = [Counter(chance.choices(names, odds, k=4000)) for _ in range(8)]
    store = make_store(
        *(
            window(i, *({**cpu(APP, name, n * 10101), "count": n} for name, n in draw.items()))
            for i, draw in enumerate(draws)
        )
    )

    def at(i):
        return ["--dir", store, *LAST, "--until", f"@{START + 10 * (i + 1)}"]

    for i in range(len(draws)):
        (tmp_path / str(i)).write_text(lookback("folded", *at(i)).stdout)
    for i in range(1, len(draws)):
        earlier = tmp_path / str(i - 1)
        diff = lookback_json("diff", *at(i), "--against", "10s")
        assert diff["total"] == diff["against"]["total"] == 4000 * 10101
        assert diff["changes"] == diff["spread"] == []
        assert changes(*at(i), "--against", earlier, "--all") != []
        assert changes(*at(i), "--against", earlier) == []
        assert changes("--input", tmp_path / str(i), "--against", earlier) == []


def test_missing_or_overlapping_baseline_is_explained(store):
    missing = lookback("diff", "--dir", store, "--against", "1d")
    assert missing.stdout == "" and "the store holds" in missing.stderr
    assert "overlap" in lookback("diff", "--dir", store, "--against", "10s").stderr

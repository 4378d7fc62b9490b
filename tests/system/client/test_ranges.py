"""A range selects the windows that it names, and any range that is printed can be typed back."""

import calendar
import random
import re

import pytest
from paths import PROGRAMS, ROOT
from recorder import Recorder, wait_until
from stores import NS, START, cpu, lookback, lookback_json, thread, window

APP = thread("app")
MS = 10**6
BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"
VERSION_1 = ROOT / "tests/system/store/version-1"
MOMENT = r"(?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d(?:\.\d+)?(?:[+-]\d\d:\d\d| UTC)?"


def windows(bounds_ms, start=START, name="w", run_id=1, weights=None):
    """Between each two bounds a window, with a function named after it."""
    times = [start * NS + round(bound * MS) for bound in bounds_ms]
    return [
        window(
            i,
            cpu(APP, f"{name}{i}", (weights or {}).get(i, 10_000)),
            start_ns=times[i],
            end_ns=times[i + 1],
            run_id=run_id,
        )
        for i in range(len(times) - 1)
    ]


def ask(source, since, until, **environment):
    return lookback("folded", *source, "--since", since, "--until", until, **environment)


def names(result):
    return sorted(re.findall(r";(\w+) ", result.stdout))


def printed_range(text):
    found = re.search(f"({MOMENT}) to ({MOMENT})", text)
    assert found, text
    return found.groups()


@pytest.fixture(scope="module")
def late(make_store):
    """As a timer ends them. The run starts and stops inside a window; one ends 0.4 s late."""
    bounds = [3217.4, 10_001.3, 20_000.9, 30_042.6, 40_400.7, 50_001.1, 60_002.2, 60_031.5]
    return ["--dir", make_store(*windows(bounds, weights={2: 9_000_000}))]


@pytest.mark.parametrize(
    "since, until, expected, printed",
    [
        ("22:20:10", "22:20:20", "w1", "22:20:10 to 22:20:20"),
        ("22:20:30", "22:20:40", "w3", "22:20:30 to 22:20:40.400"),
        ("22:20:40.400", "22:20:50", "w4", "22:20:40.400 to 22:20:50"),
        ("22:20:00", "22:20:10", "w0", "22:20:03.217 to 22:20:10"),
        ("22:20:50", "22:21:00", "w5", "22:20:50 to 22:21:00"),
        ("22:20:50", "22:22:00", "w5 w6", "22:20:50 to 22:21:00.031"),
        ("22:20:25.289", "22:20:25.702", "w2", "22:20:20 to 22:20:30"),
        ("22:20:30.010", "22:20:30.020", "w2", "22:20:20 to 22:20:30"),
        ("22:20:19.999", "22:20:30", "w1 w2", "22:20:10 to 22:20:30"),
    ],
)
def test_late_end_of_a_window_does_not_bring_it_into_the_next(
    late, since, until, expected, printed
):
    result = ask(late, since, until)
    assert names(result) == expected.split()
    assert f"2023-11-14 {printed} (" in result.stderr


@pytest.fixture(scope="module")
def sources(make_store, late):
    seconds = [412.5, *(1000 * i + i % 3 + 0.3 for i in range(1, 8)), 7001.6]
    restarted = [7350.2, 8001.4, 8420.9]
    # Summer time ends at 01:00 UTC, and 02:00 to 03:00 comes twice.
    change = calendar.timegm((2023, 10, 29, 1, 0, 0))
    half_hours = [1_800_000 * i + 1.5 for i in range(-4, 5)]
    minutes = windows([1.2, 60_001.4, 120_000.8], name="other", run_id=2)
    return {
        "late": late,
        "seconds": [
            "--dir",
            make_store(*windows(seconds), *windows(restarted, name="r", run_id=2)),
        ],
        "clock change": ["--dir", make_store(*windows(half_hours, start=change))],
        "two hosts": [*late, "--dir", make_store(*minutes)],
        "released": ["--dir", VERSION_1],
    }


@pytest.mark.parametrize("name", ["late", "seconds", "clock change", "two hosts", "released"])
def test_range_of_any_answer_gives_that_answer(sources, name):
    source, dice = sources[name], random.Random(1)
    whole = lookback_json("report", *source, "--last", "30d")
    first, last = whole["start_ns"], whole["end_ns"]
    points = [first, last, *(dice.randrange(first, last) for _ in range(20))]
    answers = set()
    for since, until in [(first, last), *(sorted(dice.sample(points, 2)) for _ in range(12))]:
        answer = ask(source, since, until, TZ=BERLIN)
        fields = lookback_json("report", *source, "--since", since, "--until", until, TZ=BERLIN)
        for typed in [
            printed_range(answer.stderr),
            (fields["start"], fields["end"]),
            (fields["start_ns"], fields["end_ns"]),
        ]:
            again = ask(source, *typed, TZ=BERLIN)
            assert (again.stdout, again.stderr) == (answer.stdout, answer.stderr), typed
        answers.add(answer.stdout)
    assert len(answers - {""}) > 1


@pytest.mark.parametrize("command", ["status", "top", "report", "why", "flame", "save", "diff"])
def test_every_commands_range_is_of_the_whole_store(late, command, tmp_path):
    options = {
        "flame": ["-o", tmp_path / "graph.svg"],
        "save": ["-o", tmp_path / "saved"],
        "diff": ["--against", late[1], "-o", tmp_path / "graph.svg"],
    }
    result = lookback(command, *late, *options.get(command, []), TZ=BERLIN)
    everything = [f"w{i}" for i in range(7)]
    assert names(ask(late, *printed_range(result.stdout + result.stderr), TZ=BERLIN)) == everything
    for graph in tmp_path.glob("*.svg"):
        assert names(ask(late, *printed_range(graph.read_text()), TZ="JST-9")) == everything


def test_diff_takes_printed_and_copied_ranges(late):
    for against in ["22:20:10..22:20:20", "14/Nov/2023:22:20:10 +0000..14/Nov/2023:22:20:20 +0000"]:
        before = lookback_json("diff", *late, "--against", against)["against"]
        assert (before["start_ns"], before["end_ns"]) == ((START + 10) * NS, (START + 20) * NS)
        assert before["total"] == 10_000


@pytest.mark.parametrize("options", [[], ["--step", "3s"]])
def test_peak_of_a_timeline_has_the_range_of_its_windows(late, options):
    chart = lookback("timeline", *late, *options).stdout
    row = re.search(f"^ +1 +({MOMENT}) +({MOMENT}) ", chart, re.MULTILINE)
    answer = ask(late, *row.groups())
    assert names(answer) == ["w2"] and printed_range(answer.stderr) == row.groups()


def test_steps_of_a_timeline_hold_whole_windows(make_store):
    """Steps of 15 s would fit too, but would cut windows of 10 s in half."""
    bounds = [10_000 * i + 1 + i % 7 for i in range(41)]
    weights = {i: 1_000_000 + 10_000 * i for i in range(40)}
    source = ["--dir", make_store(*windows(bounds, weights=weights))]
    assert "in steps of 20s" in lookback("timeline", *source, "--last=1h", COLUMNS="50").stdout
    steps = lookback_json("timeline", *source, "--last=1h")["steps"]
    assert [step["total"] for step in steps] == list(weights.values())
    assert ask(source, steps[7]["start"], steps[7]["end"]).stdout == f"app;w7 {weights[7]}\n"


def test_gap_has_nothing(make_store):
    runs = [*windows([1.2, 10_001.3]), *windows([23_456.7, 30_001.1], run_id=2)]
    source = ["--dir", make_store(*runs)]
    (gap,) = lookback_json("report", *source)["gaps"]
    assert "nothing was recorded" in ask(source, gap["start"], gap["end"]).stderr
    assert ask(source, "22:20:09", "22:20:24").stdout == "app;w0 20000\n"


def test_daemon_answers_for_the_seconds_asked_for():
    with Recorder(window="1s") as recorder:
        recorder.cgroup.start([PROGRAMS / "service", "600000", "0"])
        wait_until(lambda: recorder.status()["store"]["windows_written"] >= 4, "windows have ended")
        source = ["--socket", recorder.socket, "--kind", "wall"]
        second = recorder.status()["store"]["end_ns"] // NS - 2
        answer = ask(source, f"@{second}.7", f"@{second}.8")
        again = ask(source, *printed_range(answer.stderr))
    assert "service;" in answer.stdout
    assert (again.stdout, again.stderr) == (answer.stdout, answer.stderr)

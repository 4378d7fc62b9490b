"""Exports that have each thread in order of time: speedscope's, and the Firefox Profiler's."""

import json

import pytest
from firefox_tool import profiler_cli
from paths import ROOT
from stores import (
    cpu,
    faults,
    lookback,
    lookback_json,
    moment_ns,
    running,
    thread,
    timed_windows,
    wait,
    waiting,
    window,
)

APP = thread("app", 10)
HOSTILE = '</script>"\\ {marker.name} %s é'
WORKER = {**APP, "tid": 11, "name": HOSTILE}
RECORDS = [
    *running(APP, "main;zebra", 1000, 500),
    *waiting(APP, "main;take", 1500, 12_000, "lock", waker=WORKER, waker_stack="run;give"),
    *running(APP, "main;apple", 13_500, 100),
    *waiting(APP, "main;apple", 13_600, 2, "runqueue", weight_ms=10),
    *running(APP, "main;zebra", 15_000, 200),
    *running(WORKER, ["run", HOSTILE], 1200, 12_300),
]


@pytest.fixture(scope="module")
def store(make_store):
    """A window without times, and then two with."""
    old = [cpu(APP, "main;old", 300_000), wait(APP, "main;write", 900_000, "disk", count=3)]
    old.append(faults(APP, "main;touch", 4096))
    return make_store(window(-1, *old), *timed_windows(range(2), RECORDS))


def export(format, *options, **more):
    return json.loads(lookback("export", "--format", format, *options, **more).stdout)


def speedscope_profiles(*options):
    document = export("speedscope", *options)
    names = [each["name"] for each in document["shared"]["frames"]]
    return [
        (
            each["name"],
            [
                (";".join(names[n] for n in sample), weight // 1000)
                for sample, weight in zip(each["samples"], each["weights"], strict=True)
            ],
        )
        for each in document["profiles"]
    ]


def test_speedscope_has_the_sum_and_then_each_thread_in_order_of_time(store):
    summed, app, worker = speedscope_profiles("--dir", store, "--kind=wall", "--since=22:20:00")
    assert ("app;main;zebra", 700) in summed[1]
    assert app == (
        "app (10)",
        [
            ("", 1000),
            ("app;main;zebra", 500),
            ("app;main;take;[wait:lock]", 12_000),
            ("app;main;apple", 100),
            ("app;main;apple;[wait:runqueue]", 10),
            ("", 1390),
            ("app;main;zebra", 200),
        ],
    )
    assert worker == (f"app/{HOSTILE} (11)", [("", 1200), (f"app;run;{HOSTILE}", 12_300)])


def test_speedscope_puts_samples_without_times_at_their_spans_start(store):
    _, (_, slices) = speedscope_profiles("--dir", store, "--tid=10")
    assert slices[:3] == [("app;main;old", 300), ("", 10_700), ("app;main;zebra", 500)]


@pytest.fixture(scope="module")
def viewer(store, tmp_path_factory):
    path = tmp_path_factory.mktemp("firefox") / "profile.json"
    lookback("export", "--format=firefox", "--dir", store, "-o", path)
    with profiler_cli(path) as run:
        yield run


def own_samples(viewer, *options):
    rows = viewer("thread", "functions", *options)["functions"]
    return {row["name"]: row["selfSamples"] for row in rows if row["selfSamples"]}


def test_viewer_has_each_thread_with_its_cpu_time(viewer):
    threads = viewer("thread", "list")["threads"]
    assert [(each["tid"], each["name"], each["pid"], each["cpuMs"]) for each in threads] == [
        (11, HOSTILE, "10", pytest.approx(12_300)),
        (10, "app", "10", pytest.approx(1100)),
    ]
    assert own_samples(viewer, "--thread=t-1") == {HOSTILE: 1230}


def test_viewer_finds_samples_by_their_times(viewer):
    assert own_samples(viewer, "--thread=t-0") == {"old": 30, "zebra": 70, "apple": 10}
    viewer("zoom", "push", "11.3,23.55")
    try:
        assert own_samples(viewer, "--thread=t-0") == {"zebra": 20, "apple": 5}
    finally:
        viewer("zoom", "clear")


def test_viewer_has_waits_as_markers(viewer):
    markers = viewer("thread", "markers", "--list", "--thread=t-0")["flatMarkers"]
    assert [(each["name"], each["start"], each["duration"]) for each in markers] == [
        ("samples without times", 0, 10_000),
        ("disk", 0, 10_000),
        ("lock", 11_500, 12_000),
        ("runqueue", 23_600, 2),
    ]
    _, disk, lock, runqueue = markers
    assert disk["data"] == {"reason": "disk", "length": 300, "weight": 900, "count": 3}
    assert runqueue["data"] == {"reason": "runqueue", "length": 2, "weight": 10}
    assert lock["data"]["length"] == 12_000
    assert lock["data"]["waker"] == lock["label"].strip() == f"app/{HOSTILE} (11)"
    assert lock["data"]["wakerStack"] == "give ← run"
    stack = viewer("marker", "stack", lock["handle"])["stack"]["frames"]
    assert [each["name"] for each in stack] == ["take", "main"]


@pytest.mark.parametrize(
    "source",
    [
        ["--dir", ROOT / "tests/system/store/version-1", "--last=30d", "--tid=6543,7238"],
        ["--input", "-"],
    ],
)
def test_viewer_opens_old_stores_and_text(source, tmp_path):
    text = "app;main;work 30\napp;main 10\nidle 2\n"
    lookback("export", "--format=firefox", *source, "-o", tmp_path / "p.json", stdin=text)
    counts = lookback("folded", "--count=samples", *source, stdin=text).stdout.splitlines()
    with profiler_cli(tmp_path / "p.json") as viewer:
        handles = [each["threadHandle"] for each in viewer("thread", "list")["threads"]]
        found = sum(sum(own_samples(viewer, "--thread", each).values()) for each in handles)
    assert found == sum(int(line.split()[-1]) for line in counts) > 0


def test_firefox_file_is_the_same_each_time_and_has_the_range(store):
    options = ["export", "--format=firefox", "--dir", store, "--at=22:20:13.500"]
    text = lookback(*options).stdout
    assert text == lookback(*options).stdout
    document = json.loads(text)
    assert document["meta"]["startTime"] * 10**6 == moment_ns(13_450)
    assert document["meta"]["profilingEndTime"] == 100
    app = document["threads"][0]
    assert sum(app["samples"]["weight"]) == 5
    assert (app["markers"]["startTime"], app["markers"]["endTime"]) == ([0], [50])
    assert app["markers"]["data"][0]["length"] == 12_000


def test_firefox_takes_a_kind_and_an_empty_selection_but_no_grouping(store):
    (only,) = export("firefox", "--dir", store, "--kind=faults")["threads"]
    assert sum(only["samples"]["weight"]) == 4096
    assert export("firefox", "--dir", store, "--pid=99")["threads"] == []
    refusal = lookback("export", "--format=firefox", "--dir", store, "--by=unit", status=2)
    assert "no --by" in refusal.stderr


def test_too_many_records_are_refused_or_summed(make_store):
    """The limit is 2,000,000, and these are 21,000 in each of 100 windows."""
    threads = [thread("app", 10, tid) for tid in range(10, 40)]
    records = [each for who in threads for each in running(who, "main", 0, 7000)]
    store = ["--dir", make_store({**timed_windows([0], records)[0], "copies": 100}), "--last=1d"]
    refusal = lookback("export", "--format=firefox", *store, status=1)
    assert "more than 2000000 samples and waits" in refusal.stderr and not refusal.stdout
    summed = lookback("export", "--format=speedscope", *store)
    assert "has only their sums" in summed.stderr
    (profile,) = json.loads(summed.stdout)["profiles"]
    assert profile["endValue"] == lookback_json("report", *store)["total"] == 21 * 10**9

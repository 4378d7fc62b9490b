"""Where a store has times, every view answers for exactly the range that is asked for."""

import json
import re

import pytest
from paths import PROGRAMS
from pprof_tool import Message, stacks
from recorder import Recorder
from stores import (
    counters,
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

APP, CLIENT = thread("app", 10), thread("client", 20)
MS = 10**6
# The spike crosses the end of a window, and ends 50 ms after a second.
RECORDS = [
    *running(APP, "main;serve", 0, 9640),
    *running(APP, "main;keys", 9640, 410),
    *running(APP, "main;serve", 10_050, 19_950),
    *waiting(CLIENT, "main;ask", 9600, 500, "network", waker=APP),
]
SPIKE = ["--since", "22:20:09.640", "--until", "22:20:10.050"]
SPIKE_NS = moment_ns(9640), moment_ns(10_050)


@pytest.fixture(scope="module")
def store(make_store):
    busy = counters(APP, user_us=10_000_000)
    return ["--dir", make_store(*timed_windows(range(3), RECORDS, busy))]


def bounds(fields):
    return fields["start_ns"], fields["end_ns"]


def test_folded_has_only_the_ranges_samples_and_its_part_of_a_wait(store):
    result = lookback("folded", *store, *SPIKE, "--kind=wall")
    assert result.stdout == "app;main;keys 410000\nclient;main;ask;[wait:network] 410000\n"
    assert "22:20:09.640 to 22:20:10.050 (410ms recorded)" in result.stderr


@pytest.mark.parametrize(
    "at, start_ms, end_ms, keys_ms",
    [
        ("22:20", 0, 30_000, 410),
        ("22:20:09", 9000, 10_000, 360),
        ("2023-11-14 22:20:09.660", 9610, 9710, 70),
        ("@1700000410.0", 9950, 10_050, 100),
    ],
)
def test_at_is_as_precise_as_its_text(store, at, start_ms, end_ms, keys_ms):
    report = lookback_json("report", *store, "--at", at)
    assert bounds(report) == (moment_ns(start_ms), moment_ns(end_ms))
    assert report["total"] == (end_ms - start_ms) * 1000
    assert {row["function"]: row["self"] for row in report["functions"]}["keys"] == keys_ms * 1000


@pytest.mark.parametrize(
    "command",
    ["report", "report --by=pid", "report --callers=keys", "annotate keys", "timeline"],
)
def test_json_has_the_range_with_its_fractions(store, command):
    answer = lookback_json(*command.split(), *store, *SPIKE)
    assert (bounds(answer), answer["total"], answer["recorded_s"]) == (SPIKE_NS, 410_000, 0.41)
    assert answer["start"] == "2023-11-14T22:20:09.640+00:00"
    assert answer["end"] == "2023-11-14T22:20:10.050+00:00"


def test_annotate_weighs_the_range(store):
    assert lookback_json("annotate", "main", *store, *SPIKE)["function"]["total"] == 410_000


@pytest.mark.parametrize("against", ["1s", "22:20:08.640..22:20:09.050"])
def test_diff_cuts_both_sides(store, against):
    diff = lookback_json("diff", *store, *SPIKE, "--against", against)
    assert bounds(diff["against"]) == (moment_ns(8640), moment_ns(9050))
    changes = {row["function"]: (row["before"], row["after"]) for row in diff["changes"]}
    assert changes == {"keys": (0, 1e6), "serve": (1e6, 0)}


def test_flame_graph_and_pprof_have_the_range(store, tmp_path):
    graph = lookback("flame", *store, *SPIKE).stdout
    assert "22:20:09.640 UTC to 22:20:10.050 UTC" in graph
    assert '"keys"' in graph and '"serve"' not in graph
    lookback("export", *store, *SPIKE, "-o", path := tmp_path / "p.pb.gz")
    message = Message(path.read_bytes())
    assert (message.start_ns, message.duration_ns) == (SPIKE_NS[0], 410 * MS)
    assert stacks(path) == {"main;keys": 410 * MS}


@pytest.mark.parametrize(
    "start_ms, end_ms, columns_ms",
    [
        (9640, 10_050, [(9640, 10_050)]),
        (3050, 25_050, [(3050, 10_000), (10_000, 20_000), (20_000, 25_050)]),
        (9990, 30_000, [(9990, 20_000), (20_000, 30_000)]),
    ],
)
def test_columns_of_the_page_end_with_the_range(store, start_ms, end_ms, columns_ms):
    asked = ["--since", moment_ns(start_ms), "--until", moment_ns(end_ms), "--comm=app"]
    page = lookback("flame", "--format=html", *store, *asked).stdout
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.S)[1])
    origin = moment_ns(0) // MS
    columns = data["timeline"]["columns"]
    assert [(each["start"] - origin, each["end"] - origin) for each in columns] == columns_ms
    weights = [0] * len(columns)
    for column, weight in zip(data["samples"][1::4], data["samples"][3::4]):
        weights[column] += weight
    assert weights == [(end - start) * 1000 for start, end in columns_ms]


@pytest.mark.parametrize("limit", [[], ["--limit=1"]])
def test_top_counts_by_window_and_samples_by_range(store, limit):
    top = lookback_json("top", *store, *SPIKE, *limit)
    assert bounds(top) == (moment_ns(0), moment_ns(20_000)) and top["counters_by_window"]
    assert bounds(top["samples"]) == SPIKE_NS
    (row,) = top["rows"]
    assert (row["cpu_us"], row["cpu_percent"]) == (20_000_000, 100)
    assert (row["selected"], row["hottest"], row["hottest_percent"]) == (410_000, "keys", 100)


def test_top_says_so_only_if_the_two_differ(store):
    note = "the counters are of those whole windows; what comes from samples is of "
    assert (
        note + "2023-11-14 22:20:09.640 to 22:20:10.050" in lookback("top", *store, *SPIKE).stderr
    )
    assert note not in lookback("top", *store).stderr


def test_save_takes_whole_windows_with_their_times(store, tmp_path):
    said = lookback("save", *store, *SPIKE, "-o", tmp_path).stderr
    assert "saved the whole windows from 2023-11-14 22:20:00 to 22:20:20" in said
    assert lookback_json("report", "--dir", tmp_path)["total"] == 20_000_000
    assert lookback("folded", "--dir", tmp_path, *SPIKE).stdout == "app;main;keys 410000\n"


def test_only_the_end_without_times_widens(make_store):
    store = make_store(window(-1, cpu(APP, "main;old", 70_000)), *timed_windows([0], RECORDS))
    result = lookback("folded", "--dir", store, "--since=22:19:59.5", "--until=22:20:00.25")
    assert result.stdout == "app;main;old 70000\napp;main;serve 250000\n"
    assert "22:19:50 to 22:20:00.250" in result.stderr


class TestRecording:
    """The program logs when each of its phases ran. It crosses the ends of windows."""

    PHASE_MS = 400
    MARGIN_NS = 10 * MS

    @pytest.fixture(scope="class")
    def recording(self):
        with Recorder(window="1s") as recorder:
            recorder.introduce([PROGRAMS / "phases", "30"])
            lines = recorder.cgroup.run([PROGRAMS / "phases", str(self.PHASE_MS)]).splitlines()
            recorder.stop()
            phases = {name: (int(a), int(b)) for name, a, b in map(str.split, lines)}
            yield ["--dir", recorder.state_dir, "--comm=phases"], phases

    def between(self, start_ns, end_ns):
        return ["--since", start_ns + self.MARGIN_NS, "--until", end_ns - self.MARGIN_NS]

    def whole(self, phases):
        return self.between(phases["first"][0], phases["last"][1])

    def test_range_of_a_phase_has_only_that_phase(self, recording):
        source, phases = recording
        for name, span in phases.items():
            text = lookback("folded", *source, "--kind=wall", *self.between(*span)).stdout
            assert set(re.findall(r";main;(\w+)", text)) & set(phases) == {name}

    def test_steps_of_a_timeline_follow_the_phases(self, recording):
        source, phases = recording
        asked = [*source, *self.whole(phases), "--step=100ms", "--kind=wall"]
        for name, (start_ns, end_ns) in phases.items():
            timeline = lookback_json("timeline", *asked, "--match", f"^{name}$")
            steps = [step for step in timeline["steps"] if step["total"]]
            assert len(steps) >= self.PHASE_MS // 100 - 1
            assert steps[0]["end_ns"] > start_ns - self.MARGIN_NS
            assert steps[-1]["start_ns"] < end_ns + self.MARGIN_NS
            assert sum(step["total"] for step in steps) == timeline["total"]

    def test_exports_have_the_phases_in_order(self, recording):
        source, phases = recording
        asked = ["export", *source, *self.whole(phases), "--kind=wall"]
        document = json.loads(lookback(*asked, "--format=speedscope").stdout)
        names = [each["name"] for each in document["shared"]["frames"]]
        samples = document["profiles"][1]["samples"]
        met = [names[n] for sample in samples for n in sample if names[n] in phases]
        assert met == sorted(met, key=list(phases).index) and set(met) == set(phases)

        document = json.loads(lookback(*asked, "--format=firefox").stdout)
        (markers,) = (each["markers"] for each in document["threads"])
        names = [document["shared"]["stringArray"][name] for name in markers["name"]]
        assert names.count("sleep") == 1
        start_ns, end_ns = (
            (document["meta"]["startTime"] + markers[key][names.index("sleep")]) * MS
            for key in ("startTime", "endTime")
        )
        assert phases["nap"][0] - self.MARGIN_NS <= start_ns
        assert end_ns <= phases["nap"][1] + self.MARGIN_NS
        assert end_ns - start_ns >= self.PHASE_MS * MS / 2

"""lookback export, read back by go tool pprof and by speedscope."""

import base64
import json
import re
import subprocess
from collections import Counter

import jsonschema
import pytest
from browser import chromium
from paths import ROOT
from pprof_tool import Message, pprof, stacks, tags, top
from selenium.webdriver.support.wait import WebDriverWait
from stores import (
    NS,
    START,
    cpu,
    faults,
    frame,
    lookback,
    lookback_json,
    running,
    thread,
    timed_windows,
    wait,
    window,
)

WEB = ROOT / "client/render/web"
APP = thread("app", pid=10, unit="app.service", cgroup="/system.slice/app.service")
WORKER = {**APP, "tid": 11, "name": "worker"}
DATABASE = thread("postgres", pid=20, user="postgres", container="0123456789ab")
HOSTILE = '</script>"\\ std::map<K, V>::at é()'
BUILD_ID = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture(scope="module")
def store(make_store):
    parse = frame("parse@/usr/lib/libx.so", build_id=BUILD_ID, address=0x1A40, file="x.c", line=7)
    peek = frame("peek_[i]@/usr/lib/libx.so", build_id=BUILD_ID, file="x.h", line=3)
    contents = [
        cpu(APP, "main;A", 200_000),
        cpu(APP, "main;A;B", 500_000),
        cpu(WORKER, "main;C;C;C;read_[k]", 300_000),
        cpu(WORKER, ["main", parse, peek], 40_000),
        cpu(DATABASE, ["[truncated]", HOSTILE], 10_000),
        wait(DATABASE, "main;commit;schedule_[k]", 48_210, "disk", count=3, syscall=75),
        wait(APP, "main;take", 7_001, "lock", waker=WORKER, waker_stack="main;give"),
        faults(APP, "main;touch", 4096),
    ]
    return make_store(window(0, *contents), window(1, *contents))


def export(path, *options):
    lookback("export", "-o", path, *options)
    return path


def folded(*options):
    lines = (line.rpartition(" ") for line in lookback("folded", *options).stdout.splitlines())
    return {stack: int(count) for stack, _, count in lines}


@pytest.mark.parametrize("kind", ["cpu", "offcpu", "wall", "faults"])
def test_pprof_top_and_tags_give_the_totals_of_report(store, tmp_path, kind):
    path = export(tmp_path / "out", "--format", "pprof", "--dir", store, "--kind", kind)
    unit = [] if kind == "faults" else ["-unit=us"]
    report = lookback_json("report", "--dir", store, "--kind", kind, "--limit", "100")
    own, inclusive, processes = Counter(), Counter(), Counter()
    for row in report["functions"]:
        own[row["function"]] += row["self"]
        inclusive[row["function"]] += row["total"]
        processes[row["process"]] += row["self"]

    total, functions = top(path, *unit)
    assert total == report["total"] > 0
    labels = tags(path, *unit)
    reasons = {f"[wait:{name}]": weight for name, weight in labels.get("reason", {}).items()}
    assert {**{name: cum for name, (_, cum) in functions.items()}, **reasons} == inclusive
    if not reasons:  # report gives a wait to the function that asked for it, not to the scheduler
        assert {name: flat for name, (flat, _) in functions.items()} == own
    assert labels["comm"] == processes


@pytest.mark.parametrize(
    "kind, types, period",
    [
        ("cpu", ["samples/count", "cpu/nanoseconds"], 10**7),
        ("offcpu", ["waits/count", "wait/nanoseconds"], 10**7),
        ("faults", ["faults/count"], 1),
    ],
)
def test_pprof_types_period_time_and_ids(store, tmp_path, kind, types, period):
    message = Message(export(tmp_path / "p.pb.gz", "--dir", store, "--kind", kind).read_bytes())
    assert (message.types, message.period_type, message.period) == (types, types[-1], period)
    assert (message.start_ns, message.duration_ns) == (START * NS, 20 * NS)
    assert any(message.ids)
    assert all(ids == list(range(1, len(ids) + 1)) for ids in message.ids)


def test_pprof_period_is_the_weight_of_a_sample(make_store, tmp_path):
    store = make_store(window(0, {**cpu(APP, "main", 1_014_013), "count": 100}, frequency_hz=99))
    assert Message(export(tmp_path / "p.pb.gz", "--dir", store).read_bytes()).period == 10_140_130


def test_pprof_has_mappings_lines_and_inlined_frames(store, tmp_path):
    raw = pprof(export(tmp_path / "p.pprof", "--dir", store), "-raw")
    mapping = re.search(
        rf"^(\d+): \S+ /usr/lib/libx.so {BUILD_ID} \[FN\]\[FL\]\[LN\]\[IN\]", raw, re.M
    )
    assert re.search(rf": 0x1a40 M={mapping[1]} peek x.h:3 .*\n +parse x.c:7 ", raw)


def test_pprof_labels(store, tmp_path):
    path = export(tmp_path / "p.pb.gz", "--dir", store, "--kind", "offcpu")
    database, app = 96_420, 14_002
    assert tags(path, "-unit=us") == {
        "comm": {"postgres": database, "app": app},
        "thread": {"postgres": database, "app": app},
        "pid": {"20": database, "10": app},
        "tid": {"20": database, "10": app},
        "user": {"postgres": database, "root": app},
        "unit": {"app.service": app},
        "cgroup": {"/system.slice/app.service": app},
        "container": {"0123456789ab": database},
        "reason": {"disk": database, "lock": app},
        "syscall": {"fdatasync": database},
    }
    assert top(path, "-sample_index=waits")[0] == 8


def test_pprof_takes_a_selection_and_groups(store, tmp_path):
    path = export(tmp_path / "p.pb.gz", "--dir", store, "--match", "^B$", "--by", "unit,pid")
    assert stacks(path) == {"[unit:app.service];[pid:10];main;A;B": 10**9}


def test_pprof_of_text_keeps_its_counts_and_is_valid_utf8(tmp_path):
    (tmp_path / "in").write_bytes(b"app;main;bad\xff\x1b 7\napp;main 2\nidle 1\n")
    path = export(tmp_path / "p.pb.gz", "--input", tmp_path / "in")
    assert Message(path.read_bytes()).types == ["samples/count"]
    assert stacks(path) == {"main;bad??": 7, "main": 2, "idle": 1}


def test_empty_selection_gives_valid_files(store, tmp_path, speedscope):
    assert not stacks(export(tmp_path / "p.pb.gz", "--dir", store, "--pid", "99"))
    assert not speedscope_stacks(
        export(tmp_path / "p.json", "--dir", store, "--pid", "99"), speedscope
    )


@pytest.mark.parametrize(
    "options, status, message",
    [
        (["-o", "{}/out.txt"], 2, "--format"),
        (["--format", "svg"], 2, "speedscope"),
        (["-o", "{}/missing/out.pb.gz"], 1, "cannot write"),
        (["--format", "pprof", "-o", "/dev/full"], 1, "No space"),
    ],
)
def test_errors(store, tmp_path, options, status, message):
    options = [each.format(tmp_path) for each in options]
    assert message in lookback("export", "--dir", store, *options, status=status).stderr


@pytest.fixture(scope="module")
def speedscope():
    release = WEB / "node_modules/speedscope/dist/release"
    if not release.exists():
        subprocess.run(["npm", "--prefix", WEB, "ci"], check=True)
    return release


def speedscope_stacks(path, speedscope):
    document = json.loads(path.read_text())
    jsonschema.validate(document, json.loads((speedscope / "file-format-schema.json").read_text()))
    names = [each["name"] for each in document["shared"]["frames"]]
    (profile,) = document["profiles"]
    assert profile["endValue"] == sum(profile["weights"])
    samples = zip(profile["samples"], profile["weights"], strict=True)
    return {";".join(names[n] for n in sample): weight for sample, weight in samples}


@pytest.mark.parametrize(
    "options, unit",
    [
        ([], "microseconds"),
        (["--kind", "wall", "--wakers", "--by", "user"], "microseconds"),
        (["--kind", "faults"], "none"),
    ],
)
def test_speedscope_is_valid_and_has_the_folded_stacks(store, tmp_path, speedscope, options, unit):
    path = export(tmp_path / "out", "--format", "speedscope", "--dir", store, *options)
    assert speedscope_stacks(path, speedscope) == folded("--dir", store, *options) != {}
    assert json.loads(path.read_text())["profiles"][0]["unit"] == unit


def speedscope_sandwich(store, tmp_path, speedscope):
    """The text of the page's table of functions."""
    content = base64.b64encode(export(tmp_path / "p.json", "--dir", store).read_bytes()).decode()
    # This is how speedscope's own command hands it a file.
    script = tmp_path / "profile.js"
    script.write_text(f'speedscope.loadFileFromBase64("p.json", "{content}")')
    with chromium(flags=["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]) as page:
        page.get(f"file://{speedscope}/index.html#localProfilePath={script}&view=sandwich")
        body = page.find_element("tag name", "body")
        WebDriverWait(page, 60).until(lambda _: "read_[k]" in body.text)
        return " ".join(body.text.split())


@pytest.mark.slow
def test_speedscope_opens_a_thread_whose_gaps_have_no_weight(make_store, tmp_path, speedscope):
    records = [*running(APP, "main;A", 1000, 300), *running(APP, "main;read_[k]", 5000, 100)]
    text = speedscope_sandwich(make_store(*timed_windows([0], records)), tmp_path, speedscope)
    assert "app (10)" in text and "300.00ms (75%) 300.00ms (75%) A " in text


@pytest.mark.slow
def test_speedscope_opens_the_file(store, tmp_path, speedscope):
    text = speedscope_sandwich(store, tmp_path, speedscope)
    assert "1.40s (67%) 400.00ms (19%) A " in text
    assert "1.00s (48%) 1.00s (48%) B " in text
    assert HOSTILE in text

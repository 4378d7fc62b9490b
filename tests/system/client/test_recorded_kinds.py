"""Every view of the kinds that `record` adds: their units, colours, defaults and exports."""

import json
import re

import pytest
from browser import chromium
from flame_views import Page
from paths import PROGRAMS
from pprof_tool import pprof
from recording import Recording
from weights import weight

ROUNDS = 100
LEAKED, CHURNED = 200 * ROUNDS, 16 * 4000 * ROUNDS
LEAK, CHURN = (f"uprobe:{PROGRAMS}/leaker:{name}" for name in ("leak", "churn"))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    words = ["-e", f"alloc,{LEAK},brk,mmap,uprobe:libc:free", PROGRAMS / "leaker", str(ROUNDS), "0"]
    return Recording(tmp_path_factory.mktemp("kinds")).run(*words)


def test_the_first_kind_is_the_default(recording):
    answer = recording.json("report", "--match", "^churn$")
    assert (answer["kind"], answer["unit"], answer["total"]) == ("alloc", "bytes", CHURNED)


def test_a_probe_has_only_its_own_calls_and_calls_has_all(recording):
    assert weight(recording.folded("--kind", LEAK)) == ROUNDS
    groups = recording.json("report", "--by", "probe", "--match", "^(leak|churn)$")["groups"]
    totals = {group["probe"]: group["total"] for group in groups}
    assert totals == {LEAK: ROUNDS, "uprobe:libc:free": 16 * ROUNDS}
    assert not any(group["few_samples"] for group in groups)


@pytest.mark.parametrize(
    "words, message",
    [
        (["report", "--kind", "cpu"], "has no cpu; it has alloc, leak, uprobe:"),
        (["report", "--kind", CHURN], f"has no {CHURN}; it has"),
        (["why"], "has no waits"),
        (["stalls"], "has no waits"),
        (["stacks"], "has no waits"),
    ],
)
def test_what_was_not_recorded_is_refused_and_not_shown_as_nothing(recording, words, message):
    result = recording.ask(*words)
    assert result.returncode == 2 and message in result.stderr and not result.stdout


def test_beside_a_store_of_the_service_the_kinds_of_both_are_there(recording, tmp_path):
    service = Recording(tmp_path).run("-e", "cpu", PROGRAMS / "callers", "1", "1000000")
    (service.store / "kinds").unlink()
    both = recording.folded("--dir", service.store)
    assert weight(both, "^callers;") == weight(service.folded(), "^callers;") > 0
    assert weight(recording.folded("--dir", service.store, "--kind", "leak"), ";leak;") == LEAKED


def test_the_service_says_who_records_such_a_kind(recorder):
    result = recorder.ask("report", "--kind", "leak")
    assert result.returncode == 2 and "lookback record -e alloc" in result.stderr


@pytest.mark.parametrize(
    "words, text",
    [
        (["report"], r"BYTES[^$]*19\.5 KiB .* leak"),
        (["report", "--callers", "malloc"], r"19\.5 KiB .* leak"),
        (["report", "--by", "age"], r"19\.5 KiB .* under 1s"),
        (["top", "--once"], r"19\.5 KiB +100% leak"),
        (["timeline"], r"bytes a second[^$]*\dK"),
        (["annotate", "leak"], r"19\.5 KiB"),
        (["flame", "--format", "svg"], r"leak \(19\.5 KiB"),
    ],
)
def test_every_view_is_in_bytes(recording, words, text):
    assert re.search(text, recording.query(*words, "--kind", "leak", "--match", "^leak$"))


def test_a_difference_is_in_bytes_a_second(recording, tmp_path):
    words = ["-e", "alloc", PROGRAMS / "leaker", str(ROUNDS), "10000"]
    slower = Recording(tmp_path).run(*words)
    assert re.search(r"MiB/s .* churn", recording.query("diff", "--against", slower.store))


@pytest.mark.parametrize("kind", ["alloc", "leak", "brk", "mmap"])
def test_flame_graphs_are_green(recording, kind):
    picture = recording.query("flame", "--format", "svg", "--kind", kind)
    fills = re.findall(r'(?:malloc|ld-linux[^<]*) \(.*?fill="#(\w{6})"', picture)
    colors = [bytes.fromhex(fill) for fill in fills]
    assert colors and all(green > max(red, blue) for red, green, blue in colors)


def test_the_page_offers_the_recorded_kinds_in_their_units(recording, tmp_path):
    recording.query("flame", "-o", tmp_path / "page.html", "--match", "^leak$")
    with chromium() as driver:
        page = Page(driver, tmp_path / "page.html")
        buttons = page.script(
            "return [...document.querySelectorAll('#kinds button')].map(b => b.id)"
        )
        assert buttons == ["alloc", "leak", "brk", "mmap", "calls"]
        for kind, text in ("leak", "19.5 KiB"), ("calls", "100 calls"):
            page.script("document.getElementById(arguments[0]).click()", kind)
            assert text in page.script("return document.body.innerText")


@pytest.mark.parametrize(
    "kind, types, values",
    [
        ("alloc", "alloc_objects/count alloc_space/bytes", [ROUNDS, LEAKED]),
        ("leak", "inuse_objects/count inuse_space/bytes", [ROUNDS, LEAKED]),
        (LEAK, "calls/count", [ROUNDS]),
    ],
)
def test_pprof_has_the_usual_sample_types(recording, tmp_path, kind, types, values):
    recording.query("export", "-o", tmp_path / "out.pb.gz", "--kind", kind, "--match", "^leak$")
    raw = pprof(tmp_path / "out.pb.gz", "-raw")
    header, first = raw.partition("Samples:\n")[2].splitlines()[:2]
    assert header.replace("[dflt]", "") == types
    assert list(map(int, first.partition(":")[0].split())) == values


def test_sampled_allocations_estimate_their_number(tmp_path):
    many = Recording(tmp_path).run("-e", "alloc", PROGRAMS / "leaker", "3000", "0")
    (group,) = many.json("report", "--by", "comm", "--match", "^churn$")["groups"]
    assert group["count"] == pytest.approx(16 * 3000, rel=0.02)


def test_speedscope_and_firefox_are_told_of_bytes(recording):
    words = ["--kind", "leak", "--match", "^leak$"]
    profile = json.loads(recording.query("export", "--format", "speedscope", *words))["profiles"][0]
    assert (profile["unit"], sum(profile["weights"])) == ("bytes", LEAKED)
    thread = json.loads(recording.query("export", "--format", "firefox", *words))["threads"][0]
    assert (thread["samples"]["weightType"], sum(thread["samples"]["weight"])) == ("bytes", LEAKED)


@pytest.mark.parametrize("text", ["{}", "\ufeff{}", "{}\n\n"], ids=["plain", "bom", "blank"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_saved_copy_keeps_its_kinds(recording, tmp_path, text, line_end):
    copy = Recording(tmp_path)
    recording.query("save", "-o", copy.store)
    listed = copy.store / "kinds"
    listed.write_bytes(text.format(listed.read_text()).replace("\n", line_end).encode())
    assert copy.folded() == recording.folded() and weight(copy.folded("--kind", LEAK)) == ROUNDS

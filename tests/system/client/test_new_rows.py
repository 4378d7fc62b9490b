"""A new kind is one row and its source, and a new label one row and the place where it is read.
These tests make just those changes in a copy of the code, and use what results."""

import json
import re
import shutil
import subprocess

import pytest
from browser import chromium
from flame_views import Page
from paths import PROGRAMS, ROOT
from pprof_tool import tags, top
from recorder import Recorder, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

KIND = r"""KIND(TOUCHES, \1, .name = "touches", .folder = "profiles/touches", .color = COLOR_GREEN,
    .unit = "pages", .singular = "page", .title = "First touches", .phrase = "first touches",
    .button = "Touches", .tooltip = "First touches", .rate = "pages a second",
    .short_rate = "pages/s", .pprof_type = "touches", .pyroscope_name = "touches")"""
THREAD_LABEL = """LABEL(RACK, rack, 100, PLAIN, .name = "rack", .detail = DETAIL_SERVICES,
    .groups = true, .option = {0, "GLOB,...", "processes in these racks"})"""
SAMPLE_LABEL = """LABEL(CALL, call, 100, PLAIN, .name = "call", .of_waits = true,
    .detail = DETAIL_WAKERS, .groups = true, .option = {0, "GLOB,...", "waits in these calls"})"""

# A file, a pattern in it, and what takes its place. The new kind takes over the page faults, and
# the new labels repeat the cgroup and the system call, so that the right answers are known.
CHANGES = [
    ("lib/profile/kinds.h", r"/\* The next kind's id is (\d+).*", KIND),
    ("naming/naming.c", r"(\[COUNT_FAULTS\] =) KIND_FAULTS", r"\1 KIND_TOUCHES"),
    ("lib/profile/labels.h", r"/\* The next column of a thread.*", THREAD_LABEL),
    ("naming/threads.c", r"\.cgroup( = .*,)", r"\g<0> .rack\1"),
    ("lib/profile/labels.h", r"/\* The next column of a sample.*", SAMPLE_LABEL),
    ("naming/naming.c", r" \.syscall( = .*,)", r"\g<0> .call\1"),
]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    copy = tmp_path_factory.mktemp("new-rows")
    for folder in "bpf", "client", "daemon", "docs", "systemd":
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("node_modules"))
    for file in ROOT.glob("meson*"):
        shutil.copy(file, copy)
    for name, pattern, replacement in CHANGES:
        path = copy / "daemon" / name
        text, count = re.subn(pattern, replacement.replace("\n", ""), path.read_text())
        assert count == 1, pattern
        path.write_text(text)
    options = ["-Dbuildtype=plain", "-Dtests=false"]
    subprocess.run(["meson", "setup", *options, copy / "build", copy], check=True)
    subprocess.run(["ninja", "-C", copy / "build"], check=True)
    return copy / "build"


@pytest.fixture(scope="module")
def recorder(build):
    """Its daemon still runs, and has compacted the windows in which the workloads ran."""
    recorder = Recorder(window="1s", compact_length="2s")
    recorder.program = [build / "daemon/lookbackd"]
    with recorder:
        recorder.settle()
        recorder.cgroup.run(["sleep", "0.5"])
        printed = recorder.cgroup.run([PROGRAMS / "toucher", "1024"])
        recorder.faults = sum(map(int, re.findall(r"\d+", printed)))
        recorder.await_window_end()
        wait_until(lambda: "toucher;" in compacted_text(recorder), "the new files are compacted")
        yield recorder


def compacted_text(recorder):
    files = recorder.state_dir.glob("profiles/touches/*-2.folded.zst")
    return "".join(subprocess.check_output(["zstdcat", file], text=True) for file in files)


@pytest.fixture(scope="module")
def ask(build, recorder):
    def ask(command, *words):
        line = [build / "client/lookback", command, f"--socket={recorder.socket}", *words]
        return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout

    return ask


@pytest.fixture(scope="module")
def total(ask, recorder):
    total = json.loads(ask("report", "--kind=touches", "--json"))["total"]
    assert total == pytest.approx(recorder.faults, rel=0.1)
    return total


def test_a_new_kind_is_stored_and_served(ask, total):
    lines = ask("folded", "--kind=touches").splitlines()
    assert sum(int(line.rsplit(" ", 1)[1]) for line in lines) == total
    assert json.loads(ask("status", "--json"))["recorded"]["touches"] == total
    assert f"{total} first touches" in ask("status")
    assert f"lookback_recorded_touches_total {total}\n" in ask("status", "--prometheus")


def test_a_client_without_that_kind_reads_the_rest(ask, recorder):
    question = ["folded", "--kind=wall", "--by=thread,syscall", "--comm=sleep"]
    assert recorder.query(*question) == ask(*question) != ""


def test_every_view_shows_a_new_kind_in_its_unit(ask, total, tmp_path):
    assert ", touches or " in ask("report", "--help")
    for view in "report", "top", "timeline":
        answer = json.loads(ask(view, "--kind=touches", "--json"))
        assert (answer["kind"], answer["unit"], answer["total"]) == ("touches", "pages", total)
    assert "PAGES" in ask("report", "--kind=touches")
    assert "pages a second" in ask("timeline", "--kind=touches")
    svg = ask("flame", "--kind=touches")
    assert ">First touches<" in svg and f"{total} pages" in svg
    ask("export", "--kind=touches", "--format=pprof", "-o", tmp_path / "pprof")
    assert top(tmp_path / "pprof", "-sample_index=touches")[0] == total


def test_the_page_has_a_switch_for_a_new_kind(ask, total, tmp_path):
    ask("flame", "-o", tmp_path / "page.html")
    with chromium() as driver:
        page = Page(driver, tmp_path / "page.html")
        page.press("6")
        assert page.text("touches") == "Touches"
        assert page.text("total") == f"{total:,} pages in all"
        assert "pages/s" in page.text("range") and page.errors() == []


def test_a_new_label_of_threads_selects_and_groups(ask, recorder, tmp_path):
    (group,) = json.loads(ask("report", "--by=rack", "--json"))["groups"]
    rack = group["rack"]
    assert rack.endswith(f"/{recorder.cgroup.path.name}")
    assert [row["rack"] for row in json.loads(ask("top", "--by=rack", "--json"))["rows"]] == [rack]
    assert ask("folded", f"--rack=*/{recorder.cgroup.path.name}") == ask("folded") != ""
    assert ask("folded", "--rack=another") == ""
    ask("export", "--format=pprof", "-o", tmp_path / "pprof")
    assert list(tags(tmp_path / "pprof")["rack"]) == [rack]


def test_a_new_label_of_samples_selects_and_groups(ask):
    by_syscall = ask("folded", "--by=syscall").replace("[syscall:", "[call:")
    assert ask("folded", "--by=call") == by_syscall
    sleeps = [line.split(";", 1)[1] for line in by_syscall.splitlines() if "nanosleep];" in line]
    assert ask("folded", "--call=*nanosleep").splitlines() == sleeps != []

"""`lookback flame` without a browser: the command, and the SVG as an image viewer sees it."""

import colorsys
import os
import pty
import random
import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from paths import LOOKBACK

SVG = "{http://www.w3.org/2000/svg}"
KNOWN = "app;main;A 20\napp;main;A;B 50\napp;main;C 30\n"
KINDS = "app;main;inline_[i];compiled_[j];entry_[k]"


def flame(folded, *arguments, **options):
    options.setdefault("stdout", subprocess.PIPE)
    command = [LOOKBACK, "flame", "--input", "-", *arguments]
    return subprocess.run(command, input=folded, stderr=subprocess.PIPE, text=True, **options)


class Box:
    def __init__(self, group):
        self.title = group.find(SVG + "title").text
        self.name = self.title.rpartition(" (")[0]
        self.label = group.findtext(SVG + "text")
        rects = group.findall(SVG + "rect")
        self.x, self.y, self.width = (float(rects[0].get(key)) for key in ("x", "y", "width"))
        self.fills = [rect.get("fill") for rect in rects]
        self.part = float(rects[-1].get("width")) / self.width


def boxes(folded, *arguments):
    result = flame(folded, *arguments)
    assert result.returncode == 0, result.stderr
    return [Box(group) for group in ElementTree.fromstring(result.stdout).find("*[@id='frames']")]


def named(folded, *arguments):
    return {box.name: box for box in boxes(folded, *arguments)}


def hue(fill):
    """Degrees from -60, so that the warm ones are together."""
    rgb = (byte / 255 for byte in bytes.fromhex(fill[1:]))
    return (360 * colorsys.rgb_to_hls(*rgb)[0] + 60) % 360 - 60


def test_boxes_are_as_wide_as_their_share_and_stand_on_their_callers():
    graph = named(KNOWN)
    for name, percent in {"app": 100, "main": 100, "A": 70, "B": 50, "C": 30}.items():
        assert graph[name].title == f"{name} ({percent}, {percent}.00%)"
        assert graph[name].width / graph["all"].width == pytest.approx(percent / 100, abs=0.002)
    assert graph["B"].y < graph["A"].y == graph["C"].y < graph["main"].y
    assert graph["B"].x == graph["A"].x < graph["C"].x


@pytest.mark.parametrize("reverse", [False, True])
def test_every_prefix_of_random_stacks_has_its_box(reverse):
    rng = random.Random(5)
    stacks = [("app", *rng.choices("abcd", k=rng.randint(1, 7))) for _ in range(300)]
    prefixes = Counter()
    for stack in stacks:
        stack = stack[::-1] if reverse else stack
        prefixes.update(stack[:length] for length in range(len(stack) + 1))
    # Row by row, and by name from left to right.
    expected = [
        (prefix[-1] if prefix else "all", prefixes[prefix])
        for prefix in sorted(prefixes, key=lambda prefix: (len(prefix), prefix))
    ]
    drawn = boxes("".join(";".join(stack) + " 1\n" for stack in stacks), *["--reverse"] * reverse)
    drawn.sort(key=lambda box: (-box.y, box.x))
    assert [(box.name, int(re.search(r"\((\d+),", box.title)[1])) for box in drawn] == expected


def test_icicle_hangs_from_the_top():
    graph = named(KNOWN, "--icicle")
    assert graph["all"].y < graph["main"].y < graph["A"].y < graph["B"].y


@pytest.mark.parametrize(
    "kind, least, most", [("cpu", -30, 55), ("offcpu", 170, 265), ("faults", 65, 175)]
)
def test_colours_tell_the_kind_and_the_frame(kind, least, most):
    graph = named(KINDS + " 1\n", "--kind", kind)
    fills = [graph[name].fills[0] for name in ("main", "inline", "compiled", "entry")]
    assert all(least < hue(fill) < most for fill in fills)
    assert len(set(fills)) == 4


def test_a_function_keeps_its_colour():
    elsewhere = named("other;main;Z;C 9\nother;main;B 1\n")
    assert all(named(KNOWN)[name].fills == elsewhere[name].fills for name in "BC")


def test_wall_time_is_hot_and_cold_in_one_graph():
    graph = named("app;main;await;[wait:disk] 75\napp;main;compute 25\n", "--kind", "wall")
    assert [hue(fill) > 170 for fill in graph["await"].fills] == [True]
    assert [hue(fill) > 170 for fill in graph["compute"].fills] == [False]
    assert [hue(fill) > 170 for fill in graph["main"].fills] == [True, False]
    assert graph["main"].part == pytest.approx(0.25, abs=0.002)
    assert graph["compute"].x < graph["await"].x


def test_wakers_stand_on_their_waits():
    folded = "app;main;read;[wait:pipe];--;write_[w];main_[w];feeder 10\n"
    stack = "all app main read [wait:pipe]".split()
    assert [box.name for box in boxes(folded)] == stack
    assert [box.name for box in boxes(folded, "--wakers")] == stack + "-- write main feeder".split()


def test_labels_come_before_the_process():
    folded = "app;main;a;[wait:disk] 3\napp;main;b;[wait:lock] 1\n"
    titles = [box.title for box in boxes(folded, "--by", "reason")]
    assert titles[1:4] == ["[reason:disk] (3, 75.00%)", "[reason:lock] (1, 25.00%)", titles[3]]
    assert titles[3] == "app (3, 75.00%)"


def test_narrow_frames_do_not_look_like_their_callers_own_time():
    folded = "app;main;wide 5000\n" + "".join(f"app;main;f{i} 1\n" for i in range(5000))
    graph = boxes(folded)
    assert graph[3].title == "5000 narrow frames"
    assert graph[3].width == graph[4].width


def test_long_names_are_cut_between_letters():
    name = "é漢😀" * 100
    box = named(f"app;main;{name} 1\napp;main;short 9\n")[name]
    assert box.label.endswith("…") and name.startswith(box.label[:-1])
    assert 0.8 * box.width < 6.6 * len(box.label) < box.width


@pytest.mark.parametrize(
    "name, label",
    [
        ("org/apache/catalina/Wrapper.invoke", "…Wrapper.invoke"),
        ("java.util.concurrent.FutureTask.run", "…FutureTask.run"),
        ("tokio::runtime::scheduler::park", "…scheduler::park"),
        ("heapam_index_fetch_tuple.isra.0", "heapam_index_fet…"),
    ],
)
def test_label_drops_qualifiers_first(name, label):
    assert named(f"app;main;{name} 105\napp;main;other 895\n")[name].label == label


def test_deepest_stack_is_drawn():
    assert len(boxes("app;main" + ";again" * 4000 + " 1\n", "--reverse")) == 4003


def test_empty_selection_is_an_empty_graph():
    result = flame(KNOWN, "--comm", "nobody")
    assert result.returncode == 0
    assert "No stacks" in result.stdout and "nothing matches" in result.stderr
    assert boxes(KNOWN, "--comm", "nobody") == []


def test_heading_says_what_is_shown():
    root = ElementTree.fromstring(flame(KNOWN, "--title", "<b>&\x1b", "--comm", "app,db*").stdout)
    assert root.find(".//*[@id='title']").text == "<b>&?"
    assert root.find(".//*[@id='subtitle']").text == "standard input · process app, db*"


@pytest.mark.parametrize(
    "name, arguments, start",
    [
        ("a.svg", [], "<?xml"),
        ("a.HTML", [], "<!doctype html>"),
        ("a.txt", ["--format", "html"], "<!doctype html>"),
    ],
)
def test_format_follows_the_name(tmp_path, name, arguments, start):
    assert flame(KNOWN, "-o", tmp_path / name, *arguments).returncode == 0
    assert (tmp_path / name).read_text().startswith(start)


def test_unknown_suffix_is_refused(tmp_path):
    result = flame(KNOWN, "-o", tmp_path / "graph.png")
    assert result.returncode == 2 and "neither .svg nor .html" in result.stderr
    assert not list(tmp_path.iterdir())


def test_graph_is_not_printed_on_a_terminal():
    terminal = pty.openpty()
    result = flame(KNOWN, stdout=terminal[1])
    for descriptor in terminal:
        os.close(descriptor)
    assert result.returncode == 2 and "-o flame.svg" in result.stderr


def test_bad_input_leaves_the_old_graph(tmp_path):
    (tmp_path / "a.svg").write_text("old")
    assert flame("no count\n", "-o", tmp_path / "a.svg").returncode == 1
    assert (tmp_path / "a.svg").read_text() == "old"


@pytest.mark.parametrize("path, cause", [("/dev/full", "No space"), ("/dev/null/a", "Not a dir")])
def test_failed_write_names_its_cause(path, cause):
    result = flame(KNOWN, "--format", "svg", "-o", path)
    assert result.returncode == 1 and f"cannot write {path}: {cause}" in result.stderr

"""The SVG and the page in headless Chromium: zoom, search and brush, and check the numbers."""

import itertools

import pytest
from browser import chromium
from flame_views import Page, Svg
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from stores import cpu, faults, lookback, thread, wait, window

KNOWN = "app;main;A 20\napp;main;A;B 50\napp;main;C 30\n"
MATCH = "#da70ff"
HOSTILE = [
    "</script><script>window.owned=1</script>",
    "<img src=x onerror=window.owned=1>",
    "]]><!--<script>",
    "\"quotes' &amp \\u0041 \\",
    "<!-- script -->",
    "__proto__",
    "line\u2028break",
]
SECOND = 1_000_000


@pytest.fixture(scope="module")
def driver():
    with chromium() as driver:
        yield driver


@pytest.fixture
def draw(driver, tmp_path):
    """Opens a graph of folded text or of a store. No script may fail during the test."""
    views = []
    numbers = itertools.count()

    def draw(view, source, *arguments, command="flame", **environment):
        path = tmp_path / f"{next(numbers)}.{'svg' if view is Svg else 'html'}"
        text = source if isinstance(source, str) else None
        origin = ["--input", "-"] if text else ["--dir", source]
        lookback(command, *origin, "-o", path, *arguments, stdin=text, **environment)
        views.append(view(driver, path, icicle="--icicle" in arguments))
        return views[-1]

    yield draw
    assert views[-1].errors() == []


@pytest.fixture(scope="module")
def store(make_store):
    """Ten windows' time: three calm, two not recorded, three of a burst, one empty, one calm."""
    app, db = thread("app"), thread("db", unit="db.service")
    calm = [
        cpu(app, "main;serve", 1 * SECOND),
        cpu(db, "main;query", 1 * SECOND),
        wait(db, "main;query;fsync", 2 * SECOND, "disk"),
        wait(app, "main;epoll_wait", 6 * SECOND, "poll"),
        faults(app, "main;serve", 10),
    ]
    burst = [*calm, cpu(app, "main;serve;compress", 8 * SECOND)]
    contents = {0: calm, 1: calm, 2: calm, 5: burst, 6: burst, 7: burst, 8: [], 9: calm}
    return make_store(*(window(index, *samples) for index, samples in contents.items()))


both = pytest.mark.parametrize("view", [Svg, Page])


@both
@pytest.mark.parametrize("arguments", [[], ["--icicle"]])
def test_hover_zoom_and_reset(draw, view, arguments):
    graph = draw(view, KNOWN, *arguments)
    assert graph.hover(3, 0.6) == {
        "name": "A",
        "role": "user",
        "Total": ["70", "70.00%"],
        "Self": ["20", "20.00%"],
    }
    assert graph.hover(4, 0.6) is None

    graph.zoom(3, 0.6)
    assert graph.hover(3, 0.95)["name"] == "A"
    assert graph.hover(4, 0.7)["Of the zoom"] == ["", "71.43%"]
    assert graph.hover(4, 0.73) is None

    graph.click("reset")
    assert graph.hover(3, 0.95)["name"] == "C"
    assert graph.text("reset") is None


@both
def test_search_counts_each_stack_once(draw, view):
    graph = draw(view, KNOWN)
    assert graph.search("^[AB]$") == "Matched 70.00%"
    assert graph.search("^(b|c)$") == "Matched 80.00%"
    assert graph.search("MAIN") == "Matched 0.00%"
    assert graph.search("^all$") == "Matched 0.00%"
    assert graph.search("(") == "Not a regular expression"
    graph.search("B|C")
    graph.zoom(3, 0.1)
    assert graph.text("matched") == "Matched 80.00% of all, 71.43% of the zoom"
    graph.press(Keys.ESCAPE, Keys.ESCAPE)
    assert graph.text("matched") == ""


@both
def test_frames_too_narrow_to_draw_are_searched_and_zoomed_into(draw, view):
    narrow = "".join(f"app;main;f{i:04};leaf 1\n" for i in range(5000))
    graph = draw(view, narrow + "app;main;wide 5000\n")
    assert graph.search("leaf") == "Matched 50.00%"
    assert graph.hover(3, 0.001)["name"].endswith("narrow frames")
    graph.zoom(3, 0.001)
    assert graph.hover(4, 0.001)["name"] == "f0000"


@both
def test_reverse_merges_leaves(draw, view):
    graph = draw(view, "app;main;A;copy 30\napp;main;B;copy 45\napp;main;other 25\n", "--reverse")
    assert graph.hover(1, 0.1) == {"name": "copy", "role": "user", "Total": ["75", "75.00%"]}
    assert [graph.hover(2, share)["name"] for share in (0.1, 0.5, 0.9)] == ["A", "B", "main"]
    assert graph.search("^A$") == "Matched 30.00%"


@both
def test_hostile_names_stay_text(draw, view):
    names = [*HOSTILE, "\x1b[31mred\uffff"]
    folded = "".join(f"{HOSTILE[1]};main;{i}{name} 1\n" for i, name in enumerate(names))
    graph = draw(view, folded, "--title", HOSTILE[0])
    shown = [graph.hover(3, (i + 0.5) / len(names))["name"] for i in range(len(names))]
    assert shown == [f"{i}{name}" for i, name in enumerate([*HOSTILE, "?[31mred?"])]
    assert graph.hover(1, 0.5)["name"] == HOSTILE[1]
    assert graph.text("title") == HOSTILE[0]
    assert graph.script("return [window.owned, document.images.length]") == [None, 0]
    if view is Page:
        assert set(shown) < set(graph.rows("functions"))


@both
def test_empty_graph_works(draw, view):
    graph = draw(view, KNOWN, "--comm", "nobody")
    assert graph.search("A") == "Matched 0.00%"
    assert graph.text("empty").startswith("No stacks")


def test_svg_is_drawn_again_as_it_was_written(draw, driver, store):
    graph = draw(Svg, store, "--kind", "wall")
    scripted = graph.boxes()
    driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    driver.refresh()
    driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert graph.script("return document.getElementById('search')") is None
    written = graph.boxes()
    assert written.keys() == scripted.keys() > {"main", "fsync", "compress"}
    for name, box in written.items():
        assert scripted[name] == {**box, "share": pytest.approx(box["share"], abs=0.002)}


def test_svg_marks_matches(draw):
    graph = draw(Svg, KNOWN)
    graph.search("^B$")
    assert [name for name, box in graph.boxes().items() if box["fill"] == MATCH] == ["B"]


def test_page_needs_nothing_else(draw, store):
    page = draw(Page, store)
    assert page.script("return performance.getEntriesByType('resource')") == []
    assert page.script("return document.querySelectorAll('[src], [href]')") == []


def test_table_counts_recursion_once(draw):
    page = draw(Page, KNOWN + "app;main;C;C;A;C;C 100\n")
    assert list(page.rows("functions").items())[:3] == [
        ("C", ["130", "65.00%", "130", "65.00%"]),
        ("B", ["50", "25.00%", "50", "25.00%"]),
        ("A", ["20", "10.00%", "170", "85.00%"]),
    ]
    assert page.rows("callers") == {
        "main": ["130", "100.00%"],
        "C": ["100", "76.92%"],
        "A": ["100", "76.92%"],
    }
    page.zoom(3, 0.1)
    assert page.text("callees-of") == "A"
    assert page.rows("callees") == {"C": ["100", "58.82%"], "B": ["50", "29.41%"]}
    page.click("by-total")
    assert list(page.rows("functions"))[2:] == ["A", "C", "B"]


def test_long_list_of_callers_says_how_many_it_leaves_out(draw):
    page = draw(Page, "".join(f"app;caller{n};leaf {n}\n" for n in range(1, 43)))
    assert list(page.rows("callers")) == [f"caller{n}" for n in range(42, 12, -1)]
    assert (page.text("callers-cut"), page.text("callees-cut")) == ("and 12 more", "")


def test_table_gives_a_wait_to_the_function_that_made_it(draw, make_store):
    app, worker = thread("app"), thread("kworker")
    waits = [
        wait(app, "main;save;fsync@/lib/libc.so.6;schedule_[k]", 5 * SECOND, "disk"),
        wait(worker, "kthread_[k];schedule_[k]", 3 * SECOND, "memory"),
    ]
    store = make_store(window(0, *waits, cpu(app, "main;save;memcpy@/lib/libc.so.6", 2 * SECOND)))
    rows = list(draw(Page, store, "--kind", "wall").rows("functions").items())[:3]
    assert [(name, cells[1]) for name, cells in rows] == [
        ("save", "50.00%"),
        ("[wait:memory]", "30.00%"),
        ("memcpy", "20.00%"),
    ]


def test_brush_picks_a_range(draw, store):
    page = draw(Page, store, TZ="XYZ-2")
    assert page.text("range") == "2023-11-15 00:20:00+02:00 to 00:21:40+02:00 · 80.0 s · 0.475 CPUs"
    assert page.rows("functions")["compress"][:2] == ["24.0 s", "63.16%"]

    page.brush(0.75, 0.55)
    assert page.text("range") == "2023-11-15 00:20:50+02:00 to 00:21:20+02:00 · 30.0 s · 1.00 CPUs"
    assert page.hover(4, 0.1)["Total"] == ["24.0 s", "80.00%"]
    assert page.search("query") == "Matched 10.00%"

    page.brush(0.05, 0.25)
    assert page.text("total") == "6.00 s in all"
    assert page.text("matched") == "Matched 50.00%"
    page.click("whole-range")
    assert page.text("total") == "38.0 s in all"


def test_range_follows_a_change_of_the_clocks(draw, make_store):
    change = 1_698_541_200  # 2023-10-29 01:00 UTC, when Europe's summer time ends
    windows = [window(i, cpu(thread("app"), "main", SECOND), start=change - 20) for i in range(4)]
    for each in windows:
        each["start_ns"] += 2_000_000
        each["end_ns"] += 2_000_000
    windows[-1]["end_ns"] += 248_000_000
    page = draw(Page, make_store(*windows), TZ="CET-1CEST,M3.5.0,M10.5.0/3")
    assert page.text("range").startswith("2023-10-29 02:59:40+02:00 to 02:00:20.250+01:00 · ")


def test_zoom_outlasts_the_brush(draw, store):
    page = draw(Page, store)
    page.zoom(4, 0.1)
    page.brush(0.05, 0.05)
    assert page.hover(3, 0.9)["name"] == "serve" and page.hover(4, 0.9) is None
    page.brush(0.55, 0.55)
    assert page.hover(4, 0.95)["Total"] == ["8.00 s", "80.00%"]


def test_gap_is_not_a_quiet_time(draw, store):
    page = draw(Page, store)

    def words(share):
        page.mouse("mouseMoved", *page.timeline_point(share))
        return list(page.tip().values())

    def baseline(share):
        x, y = page.timeline_point(share)
        return {tuple(page.pixel("timeline", x + step, y + 6)) for step in (0, 3)}

    assert words(0.42) == ["2023-11-14 22:20:30 UTC to 22:20:50 UTC", "Not recorded"]
    assert words(0.85) == ["2023-11-14 22:21:20 UTC to 22:21:30 UTC", "0 CPUs"]
    assert baseline(0.85) == baseline(0.15) != baseline(0.42)
    page.brush(0.25, 0.55)
    assert page.text("range") == "2023-11-14 22:20:20 UTC to 22:21:00 UTC · 20.0 s · 0.600 CPUs"


def test_long_range_keeps_its_total_and_its_gap(draw, make_store):
    indexes = [*range(400), *range(401, 801)]
    samples = [cpu(thread("app"), "main", SECOND // 2)]
    store = make_store(*(window(i, *samples, seconds=1) for i in indexes))
    page = draw(Page, store, "--last", "1h")
    assert page.text("range") == "2023-11-14 22:20:00 UTC to 22:33:21 UTC · 800 s · 0.500 CPUs"
    page.brush(0.9, 0.9)
    assert page.text("range").endswith("2.00 s · 0.500 CPUs")


def test_switches_for_kind_idle_waits_and_process(draw, driver, store):
    page = draw(Page, store, "--kind", "offcpu", "--no-idle", "--by", "unit")
    assert page.text("total") == "14.0 s in all"
    red, _, blue, _ = page.color(3, 0.5)
    assert blue > red
    page.click("idle")
    assert page.text("total") == "56.0 s in all"

    page.click("wall")
    everything = page.hover(0, 0.5)
    assert [everything["On CPU"][0], everything["Off CPU"][0]] == ["38.0 s", "56.0 s"]
    Select(driver.find_element("id", "process")).select_by_visible_text("db (22.34%)")
    assert page.text("total") == "21.0 s in all"
    hot, cold = page.color(3, 0.3), page.color(3, 0.36)
    assert hot[0] > hot[2] and cold[0] < cold[2]

    page.click("faults")
    assert page.text("empty")
    Select(driver.find_element("id", "process")).select_by_visible_text("All processes")
    assert page.text("total") == "70 faults in all"
    red, green, blue, _ = page.color(3, 0.5)
    assert green > max(red, blue)


def test_keyboard_alone_is_enough(draw, store):
    page = draw(Page, store)
    page.press(Keys.UP, Keys.RIGHT, Keys.UP, Keys.UP)
    assert page.tip()["name"] == "query"
    page.press(Keys.ENTER)
    assert page.hover(3, 0.01)["name"] == "query"
    page.press(Keys.ESCAPE, "2", "w", "]", "}")
    assert (
        page.text("range")
        == "2023-11-14 22:20:00 UTC to 22:20:20 UTC · 20.0 s · 0.200 threads waiting"
    )
    page.press("r")
    assert page.hover(1, 0.5)["name"] == "[wait:disk]"

    page.press(Keys.ESCAPE, "1")
    page.press(Keys.TAB, Keys.TAB, Keys.TAB)
    assert page.script("return document.activeElement.parentNode.id") == "functions"
    before = page.text("callers-of")
    page.press(Keys.DOWN)
    names = list(page.rows("functions"))
    assert page.text("callers-of") == names[names.index(before) + 1]


def test_theme_follows_the_system_and_the_switch(draw, driver):
    def background():
        return page.script("return getComputedStyle(document.body).backgroundColor")

    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": dark})
    page = draw(Page, KNOWN)
    assert background() == "rgb(20, 23, 28)"
    page.press("t")
    assert background() == "rgb(255, 255, 255)"
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})

"""Flame graphs of 100,000 distinct stacks: the SVG beside flamegraph.pl's, the page in Chromium."""

import random
import subprocess
import tempfile
import time
from pathlib import Path

from browser import chromium
from measure import Series, finish, interleave, seconds, size, table, target, wall_seconds
from paths import LOOKBACK

FLAMEGRAPH_PL = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
STACKS = 100_000
FUNCTIONS = 20_000
ROUNDS = 5
# People take an answer within a tenth of a second for immediate.
PAUSE_MS = 100

# Resolves once the browser has painted what the statement changed.
TIMED = """
const done = arguments[0], start = performance.now();
%s;
requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
"""
CLICK = """
const canvas = document.getElementById("frames");
const { left, bottom, width } = canvas.getBoundingClientRect();
const at = { clientX: left + width * %f, clientY: bottom - 18 * %d - 9 };
canvas.dispatchEvent(new MouseEvent("click", at))
"""
SEARCH = """
const input = document.getElementById("search");
input.value = "%s";
input.dispatchEvent(new Event("input"))
"""
PRESS = "document.getElementById('%s').click()"


def generate():
    """Each stack branches off an earlier one of its process, as a real program's stacks do.

    They are 25 deep on average, and a function's name has some 100 characters, as in C++ or Java.
    """
    rng = random.Random(1)
    verbs = "parse read write lookup hash merge encode flush lock alloc visit scan".split()
    nouns = "request buffer index page tuple node socket entry header batch".split()

    def name(number):
        scope = f"company::platform::storage::module{number % 97}::detail"
        owner = "".join(word.title() for word in rng.sample(nouns, 3))
        argument = f"std::vector<{rng.choice(nouns).title()}>"
        verb, noun = rng.choice(verbs), rng.choice(nouns)
        return f"{scope}::{owner}<{argument}>::{verb}_{noun}_{number}"

    names = [name(i) for i in range(FUNCTIONS)]
    kernel = [f"{rng.choice(nouns)}_{rng.choice(verbs)}_{i}_[k]" for i in range(1000)]
    paths = [(f"server{i}", "_start", "__libc_start_main", "main") for i in range(8)]
    stacks = {}
    while len(stacks) < STACKS:
        old = rng.choice(paths)
        path = old[: rng.randint(max(4, len(old) * 4 // 9), len(old))]
        path += tuple(rng.choices(names, k=rng.randint(1, 14)))
        paths.append(path)
        if rng.random() < 0.3:
            path += tuple(rng.choices(kernel, k=rng.randint(1, 6)))
        stacks[";".join(path)] = int(rng.paretovariate(1.2))
    return "".join(f"{stack} {count}\n" for stack, count in sorted(stacks.items()))


def bench_svg(folded, folder):
    def theirs():
        with open(folder / "theirs.svg", "w") as out:
            return wall_seconds(["perl", FLAMEGRAPH_PL, folded], stdout=out)

    ours = [LOOKBACK, "flame", "--input", folded, "-o", folder / "ours.svg"]
    results = interleave({"lookback": lambda: wall_seconds(ours), "flamegraph.pl": theirs}, ROUNDS)
    sizes = [size((folder / name).stat().st_size) for name in ("ours.svg", "theirs.svg")]
    table(
        f"SVG of {STACKS:,} stacks, from {size(folded.stat().st_size)} of folded text",
        ["tool", "time", "file"],
        [[name, s.text(seconds), file] for (name, s), file in zip(results.items(), sizes)],
    )
    speed_up = (results["flamegraph.pl"] / results["lookback"]).median
    target("SVG, as fast as flamegraph.pl", speed_up, at_least=20, unit="x")


def page_round(driver, page):
    """Yields each action and its seconds."""

    def timed(statement):
        return driver.execute_async_script(TIMED % statement)

    driver.get("about:blank")
    start = time.perf_counter()
    driver.get(page.as_uri())
    timed("")
    yield "open", time.perf_counter() - start
    for row in (1, 4, 5, 6):
        yield "zoom in", timed(CLICK % (0.45, row))
        assert driver.find_element("id", "reset").is_displayed()
        yield "reset the zoom", timed(PRESS % "reset")
    yield "search", timed(SEARCH % "lock_page")
    timed(SEARCH % "")
    yield "reverse", timed(PRESS % "reverse")


def bench_page(folded, folder):
    page = folder / "page.html"
    subprocess.run([LOOKBACK, "flame", "--input", folded, "-o", page], check=True)
    results = {}
    with chromium() as driver:
        for _ in range(ROUNDS):
            for action, elapsed in page_round(driver, page):
                results.setdefault(action, Series([])).values.append(elapsed)
    table(
        f"The page of the same stacks, {size(page.stat().st_size)}, in Chromium without a GPU",
        ["action", "until painted"],
        [[action, series.text(seconds)] for action, series in results.items()],
    )
    target("page, open", results["open"].median, at_most=2, unit=" s")
    for action in "zoom in", "reset the zoom":
        target(f"page, {action}", 1000 * results[action].median, at_most=PAUSE_MS, unit=" ms")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folded = folder / "stacks.folded"
        folded.write_text(generate())
        bench_svg(folded, folder)
        bench_page(folded, folder)
    finish()


if __name__ == "__main__":
    main()

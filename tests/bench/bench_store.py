"""Queries, disk and growth on the store of a busy 64-CPU host, which busy_host.c describes.

Generating takes about ten minutes. With a folder as its argument, the stores are kept there for the
next run.
"""

import functools
import itertools
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable

from measure import Series, cpu_seconds, finish, interleave, seconds, size, table, target
from measure import wall_seconds
from paths import BUILD, LOOKBACK

GENERATOR = BUILD / "tests/bench/store_generator"
HOST = {"stacks": 200_000, "threads": 2_000, "services": 100}
PARTS = ["profiles/cpu", "profiles/offcpu", "profiles/faults", "counters", "stalls"]
WINDOWS_AN_HOUR = 360
SAMPLES_A_WINDOW = 64 * 99 * 10
PERF_SAMPLE_BYTES = 8600
AWK_SUM = '{ n = $NF; sub(/ [0-9]+$/, ""); sum[$0] += n } END { for (s in sum) print s, sum[s] }'
ROUNDS = 9
# Hours from the start of the generated day. Those before them are coarse.
GATHERED_HOUR, LAST_HOUR = 22, 23


def generate(*words: object) -> Any:
    return json.loads(subprocess.check_output([GENERATOR, *map(str, words)]))


def made(store: Path, make: Callable[[Path], object]) -> Path:
    if not store.exists():
        print(f"generating {store.name}", file=sys.stderr, flush=True)
        unfinished = store.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        make(unfinished)
        unfinished.rename(store)
    return store


def recorded(folder: Path, windows: int, scale: int = 1) -> Path:
    sizes = [scale * number for number in HOST.values()]
    store = folder / f"windows-{windows}-times-{scale}"
    return made(store, lambda new: generate("record", new, 0, windows, *sizes))


def files_of(store: Path, part: str, pattern: str = "*.zst") -> list[Path]:
    return sorted((store / part).glob(pattern))


def link(source: Path, copy: Path) -> None:
    subprocess.run(["cp", "-al", source, copy], check=True)


def rewritten(folder: Path, hour: Path, command: str) -> Path:
    """The recorded store after `gather` or `coarsen`."""

    def make(new: Path) -> None:
        link(hour, new)
        print(f"{command}: {generate(command, new)['worker_s']:.0f} s of CPU", file=sys.stderr)

    return made(folder / command, make)


def hour_files(store: Path) -> list[Path]:
    """Those of the hour that has ended in a recorded store."""
    return [path for part in PARTS for path in files_of(store, part, "20260101T00*")]


def make_history(coarse: Path, history: Path) -> None:
    for hours in range(24):
        generate("copy", history, 60 * hours, *hour_files(coarse))


def make_day(history: Path, gathered: Path, hour: Path, day: Path) -> None:
    """A store with coarse hours, one with its times, and the recorded hour and minutes."""
    link(history, day)
    for hours in GATHERED_HOUR, LAST_HOUR:
        for path in list(day.rglob(f"20260101T{hours}*")):
            path.unlink()
    generate("copy", day, 60 * GATHERED_HOUR, *hour_files(gathered))
    generate("copy", day, 60 * LAST_HOUR, *hour.rglob("*.zst"))


def peak_bytes(command: list[Any]) -> int:
    """GNU time measures, since a child of this process would start with its size."""
    timed = ["/usr/bin/time", "-f", "%M", *command]
    result = subprocess.run(timed, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return 1024 * int(result.stderr.split()[-1])


def measure_queries(title: str, commands: dict[str, list[Any]]) -> dict[str, tuple[Series, int]]:
    def rounds(clock: Callable[[Any], float], count: int) -> dict[str, Series]:
        return interleave({n: functools.partial(clock, c) for n, c in commands.items()}, count)

    wall, cpu = rounds(wall_seconds, ROUNDS), rounds(cpu_seconds, 3)
    peak = {name: peak_bytes(command) for name, command in commands.items()}
    rows = [[n, wall[n].text(seconds), cpu[n].text(seconds), size(peak[n])] for n in commands]
    table(title, ["query", "time", "CPU time", "peak memory"], rows)
    return {name: (wall[name], peak[name]) for name in commands}


def report(store: Path, *words: str) -> list[Any]:
    return [LOOKBACK, "report", "--dir", store, *words]


def start_of(path: Path) -> str:
    return path.name.split("-")[0]


def bench_recent(day: Path) -> None:
    """The store ends 10 s before a compaction, when recent data is in the most files."""
    paths = [path for path in files_of(day, PARTS[0]) if start_of(path) >= "20260101T235000Z"]
    pipeline = f"zstdcat {shlex.join(map(str, paths))} | awk {shlex.quote(AWK_SUM)}"
    results = measure_queries(
        "The last minutes of the busy host",
        {
            "report --last 15m": report(day, "--last=15m"),
            "zstdcat to awk": ["sh", "-c", pipeline],
            "top --last 5m": [LOOKBACK, "top", "--dir", day, "--last=5m"],
        },
    )
    (ours, _), (theirs, _), (top, _) = results.values()
    target("report of 15 minutes", 1000 * ours.median, at_most=200, unit=" ms")
    target("speed-up on zstdcat and awk", (theirs / ours).median, at_least=5, unit="x")
    target("top of 5 minutes", 1000 * top.median, at_most=150, unit=" ms")


def bench_day(day: Path) -> None:
    results = measure_queries(
        "report --last 24h of the busy host",
        {
            "the largest service": report(day, "--last=24h", "--unit=service-0"),
            "the largest, --kind wall": report(
                day, "--last=24h", "--unit=service-0", "--kind=wall"
            ),
            "the tenth": report(day, "--last=24h", "--unit=service-9"),
            "all 100": report(day, "--last=24h"),
        },
    )
    time, peak = results["the largest service"]
    target("one service over 24 hours", time.median, at_most=1, unit=" s")
    target("its memory", peak / 1e6, at_most=256, unit=" MB")


def bench_stalls(day: Path) -> None:
    listing = [LOOKBACK, "stalls", "--dir", day, "--last=24h"]
    commands = {"stalls --last 24h": listing, "the same, --json": [*listing, "--json"]}
    moments = {
        "a coarse hour": ("01T12:30", "01T13:00"),
        "an hour with times": (f"01T{GATHERED_HOUR}:30", f"01T{LAST_HOUR}:00"),
        "the last minutes": ("02T00:00", "02T00:05"),
    }
    for name, (since, until) in moments.items():
        within = [f"--since=2026-01-{since}Z", f"--until=2026-01-{until}Z"]
        found = subprocess.check_output([LOOKBACK, "stalls", "--dir", day, "--json", *within])
        stall = json.loads(found)["stalls"][0]
        middle_s = stall["start_ns"] / 1e9 + stall["duration_us"] / 2e6
        commands[f"why --at, in {name}"] = [LOOKBACK, "why", "--dir", day, f"--at=@{middle_s:.3f}"]
    for name, at in ("between two coarse hours", "13:00:00.0"), ("a minute with times", "22:30"):
        commands[f"why --at, {name}"] = [LOOKBACK, "why", "--dir", day, f"--at=2026-01-01T{at}Z"]
    for name, (time, _) in measure_queries("The busy host's stalls", commands).items():
        target(name, time.median, at_most=1, unit=" s")


def bytes_of(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def bench_disk(hour: Path, gathered: Path, coarse: Path) -> None:
    def an_hour(part: str) -> list[int]:
        return [bytes_of(files_of(s, part, "20260101T00*")) for s in (hour, gathered, coarse)]

    table(
        "An hour of the busy host on disk",
        ["part", "in 12 files", "in one", "by the minute"],
        [[part, *map(size, an_hour(part))] for part in PARTS],
    )
    samples = WINDOWS_AN_HOUR * SAMPLES_A_WINDOW
    _, fine, by_minute = (each / samples for each in an_hour(PARTS[0]))
    print(f"an on-CPU sample: {fine:.2f} bytes with its time, {by_minute:.2f} by the minute")
    target("perf's bytes for each of ours", PERF_SAMPLE_BYTES / by_minute, at_least=2000, unit="x")
    times = max(
        generate("times", *files_of(store, PARTS[0], "20260101T00*"))["bytes"]
        for store in (hour, gathered)
    )
    target("what its time adds to an on-CPU sample", times / samples, at_most=2, unit=" bytes")


def bench_keeping(folder: Path, history: Path, hour: Path) -> None:
    """After a coarse day the store gets two more hours, and decides itself what to gather, coarsen
    and expire. Each five minutes come first in many files, as at their largest, and then in one."""
    states = []
    largest = list(hour.rglob("20260101T01*"))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        store = Path(scratch) / "store"
        link(history, store)
        for hours, minute in itertools.product((24, 25), range(0, 60, 5)):
            before = set(store.rglob("*.zst"))
            generate("copy", store, 60 * (hours - 1) + minute, *largest)
            added = set(store.rglob("*.zst")) - before
            states.append(generate("keep", store))
            for path in added:
                path.unlink()
            paths = [p for p in hour_files(hour) if int(start_of(p)[11:13]) // 5 * 5 == minute]
            generate("copy", store, 60 * hours, *paths)
    timed = [state["timed_s"] // 60 for state in states[12:]]
    print(f"in the second hour, times reach back {min(timed)} to {max(timed)} minutes")
    most, reach_s = max(state["bytes"] for state in states), states[-1]["reach_s"]
    print(f"the store takes up to {size(most)}; status says that it reaches {reach_s / 3600:.0f} h")
    held_s = min(state["held_s"] for state in states)
    target("hours kept at the default size, at the least", held_s / 3600, at_least=24)


def bench_growth(folder: Path) -> None:
    stores = {f"{scale} times": recorded(folder, 31, scale) for scale in (1, 10)}
    for command in "report", "top":
        commands = {name: [LOOKBACK, command, "--dir", store] for name, store in stores.items()}
        small, large = measure_queries(
            f"{command} of 5 minutes, by the number of stacks, threads and processes", commands
        ).values()
        target(f"{command}'s time", (large[0] / small[0]).median, at_most=10, unit="x")
        target(f"{command}'s memory", large[1] / small[1], at_most=10, unit="x")
    for name, store in stores.items():
        print(f"{name}: {size(bytes_of(list(store.rglob('*-2.*'))))} on disk")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        hour = recorded(folder, WINDOWS_AN_HOUR + 30)
        gathered, coarse = (rewritten(folder, hour, word) for word in ("gather", "coarsen"))
        history = made(folder / "history", functools.partial(make_history, coarse))
        day = made(folder / "day", functools.partial(make_day, history, gathered, hour))
        bench_recent(day)
        bench_day(day)
        bench_stalls(day)
        bench_disk(hour, gathered, coarse)
        bench_keeping(folder, history, hour)
        bench_growth(folder)
    finish()


if __name__ == "__main__":
    main()

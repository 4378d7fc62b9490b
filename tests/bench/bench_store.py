"""Queries, disk and growth on the store of a busy 64-CPU host, which busy_host.c describes.

Generating takes about ten minutes. With a folder as its argument, the stores are kept there for the
next run.
"""

import functools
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
PARTS = ["profiles/cpu", "profiles/offcpu", "profiles/faults", "counters"]
WINDOWS_AN_HOUR = 360
SAMPLES_A_WINDOW = 64 * 99 * 10
PERF_SAMPLE_BYTES = 8600
AWK_SUM = '{ n = $NF; sub(/ [0-9]+$/, ""); sum[$0] += n } END { for (s in sum) print s, sum[s] }'
ROUNDS = 9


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


def make_day(folder: Path, hour: Path, day: Path) -> None:
    """The recorded hour and minutes, after 23 copies of that hour as the daemon coarsens it."""
    coarse = made(folder / "coarse", lambda new: (link(hour, new), generate("coarsen", new)))
    link(hour, day)
    for part in PARTS:
        for path in files_of(coarse, part, "*-3.*"):
            generate("repeat", path, day, 23)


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
    paths = [path for path in files_of(day, PARTS[0]) if start_of(path) >= "20260101T005000Z"]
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


def bytes_of(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def bench_disk(folder: Path, day: Path) -> None:
    def an_hour(part: str) -> list[int]:
        fine = bytes_of(files_of(day, part, "*-2.*"))
        return [fine, bytes_of(files_of(folder / "coarse", part, "*-3.*"))]

    table(
        "The busy host's disk",
        ["part", "an hour, by window", "an hour, by minute", "24 hours"],
        [[p, *map(size, [*an_hour(p), bytes_of(files_of(day, p))])] for p in PARTS],
    )
    fine, coarse = (each / WINDOWS_AN_HOUR / SAMPLES_A_WINDOW for each in an_hour(PARTS[0]))
    print(f"an on-CPU sample: {fine:.2f} bytes by window, {coarse:.2f} by minute")
    target("perf's bytes for each of ours", PERF_SAMPLE_BYTES / coarse, at_least=2000, unit="x")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        link(day, Path(scratch) / "day")
        kept = generate("keep", Path(scratch) / "day")
    print(f"24 hours take {size(kept['bytes'])}; the limit reaches {kept['reach_s'] / 3600:.0f} h")
    target("hours kept at the default size", kept["held_s"] / 3600, at_least=24)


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
        day = made(folder / "day", functools.partial(make_day, folder, hour))
        bench_recent(day)
        bench_day(day)
        bench_disk(folder, day)
        bench_growth(folder)
    finish()


if __name__ == "__main__":
    main()

"""What every benchmark shares: interleaved rounds, medians, ratios, targets and one table style.

    results = interleave({"ours": run_ours, "theirs": run_theirs}, rounds=9)
    table("Drawing", ["tool", "time"], [[name, s.text(seconds)] for name, s in results.items()])
    target("speed-up", (results["theirs"] / results["ours"]).median, at_least=20, unit="x")
    finish()
"""

import math
import os
import platform
import re
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, NoReturn, Sequence

missed_targets: list[str] = []


@dataclass
class Series:
    """One figure from each round. Arithmetic pairs the rounds, which cancels the host's drift."""

    values: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles."""
        if len(self.values) < 2:
            return 0.0
        low, _, high = statistics.quantiles(self.values, n=4, method="inclusive")
        return (high - low) / 2

    @property
    def error(self) -> float:
        """Half of the range that holds the true median 95 times in 100, from the values' ranks."""
        ranked, count = sorted(self.values), len(self.values)
        outside = max(0, round((count - 1.96 * math.sqrt(count)) / 2) - 1)
        return (ranked[-1 - outside] - ranked[outside]) / 2

    def __sub__(self, other: "Series") -> "Series":
        return Series([a - b for a, b in zip(self.values, other.values, strict=True)])

    def __truediv__(self, other: "Series") -> "Series":
        return Series([a / b for a, b in zip(self.values, other.values, strict=True)])

    def text(self, show: Callable[[float], str] = "{:.3g}".format) -> str:
        return f"{show(self.median)} ± {show(self.spread)}"


def interleave(
    contenders: Mapping[str, Callable[[], float]], rounds: int, warmup: int = 1
) -> dict[str, Series]:
    """Call each contender once a round, starting each round with another one."""
    names = list(contenders)
    results = {name: Series([]) for name in names}
    for number in range(-warmup, rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            value = contenders[name]()
            if number >= 0:
                results[name].values.append(value)
    return results


def wall_seconds(command: Any, **options: Any) -> float:
    """Run a command (a string is for the shell), which must succeed; its output is dropped."""
    options.setdefault("stdout", subprocess.DEVNULL)
    options.setdefault("stderr", subprocess.PIPE)
    start = time.perf_counter()
    result = subprocess.run(command, shell=isinstance(command, str), **options)
    elapsed = time.perf_counter() - start
    if result.returncode:
        sys.exit(f"{command} exited with {result.returncode}: {result.stderr!r}")
    return elapsed


def cpu_seconds(command: Any, **options: Any) -> float:
    """As wall_seconds, but the user and system time of the command and its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall_seconds(command, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds(value: float) -> str:
    for scale, unit in (1.0, "s"), (1e-3, "ms"), (1e-6, "µs"):
        if abs(value) >= scale:
            return f"{value / scale:.3g} {unit}"
    return f"{value * 1e9:.0f} ns"


def size(value: float) -> str:
    for scale, unit in (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"):
        if abs(value) >= scale:
            return f"{value / scale:.1f} {unit}"
    return f"{value:.0f} B"


def percent(share: float) -> str:
    return f"{100 * share:.2f}%"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} CPUs, {processor}, Linux {platform.release()}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown that also reads well in a terminal; figures are aligned right."""
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(3, *(len(row[column]) for row in cells)) for column in range(len(header))]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"\n{title} ({machine()})\n")
    for name, *figures in cells:
        padded = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]
        print(f"| {' | '.join(padded)} |")
    print(flush=True)


def target(
    name: str,
    value: float,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    unit: str = "",
) -> bool:
    met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    bounds = {"at least": at_least, "at most": at_most}
    wanted = " and ".join(f"{word} {b:g}{unit}" for word, b in bounds.items() if b is not None)
    print(f"{'met' if met else 'MISSED':6}  {name}: {value:.4g}{unit} ({wanted})", flush=True)
    if not met:
        missed_targets.append(name)
    return met


def finish() -> NoReturn:
    """Exit with 1 if a target was missed."""
    sys.exit(1 if missed_targets else 0)

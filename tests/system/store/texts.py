"""A store's files as those without lookback read them."""

import subprocess
from collections import Counter

KINDS = ["cpu", "offcpu", "faults"]


def files_of(store, kind):
    return sorted((store / "profiles" / kind).glob("*.folded.zst"))


def step_of(path):
    return int(path.name.split(".")[0].rsplit("-", 1)[1])


def zstdcat(paths):
    return subprocess.check_output(["zstdcat", *paths], text=True)


def summed(text):
    stacks = Counter()
    for line in text.splitlines():
        stack, weight = line.rsplit(" ", 1)
        stacks[stack] += int(weight)
    return stacks

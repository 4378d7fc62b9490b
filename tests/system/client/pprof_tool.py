"""Reads pprof files: with `go tool pprof`, and field by field for what that tool forgives."""

import gzip
import re
import subprocess
from collections import Counter, defaultdict


def pprof(path, *options):
    command = ["go", "tool", "pprof", *options, str(path)]
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout


def whole(text):
    return round(float(re.sub(r"[a-z]+$", "", text)))


def top(path, *options):
    """The total, and each function's (self, total)."""
    text = pprof(path, "-top", "-nodefraction=0", *options)
    rows = re.findall(r"^ *(\S+) +\S+% +\S+% +(\S+) +\S+%  (.*?)(?: \(inline\))?$", text, re.M)
    functions = {name: (whole(own), whole(total)) for own, total, name in rows if own != "flat"}
    return whole(re.search(r"of (\S+) total", text)[1]), functions


def tags(path, *options):
    """The weight of each value of each label."""
    found = {}
    for key, block in re.findall(
        r"^ *(\w+): Total .*\n((?:.+\n)+)", pprof(path, "-tags", *options), re.M
    ):
        rows = re.findall(r"^ *(\S+) \( *\S+%\): (.*)$", block, re.M)
        found[key] = {value: whole(weight) for weight, value in rows}
    return found


def stacks(path):
    """The last value of each stack, as "root;leaf", with ";[wait:REASON]" for that label."""
    samples, locations = re.split(
        r"^(?:Samples:|Locations|Mappings)$", pprof(path, "-raw"), flags=re.M
    )[1:3]
    names = defaultdict(list)
    number = None
    for start, name in re.findall(r"^ *(?:(\d+): 0x\w+ M=\d+ )?(.*) \S*:\d+ s=0", locations, re.M):
        number = start or number
        names[number].append(name)
    weights = Counter()
    for weight, ids, labels in re.findall(r"(\d+): ([\d ]*)\n(?: {16}(\w+:.*)\n)?", samples):
        frames = [name for each in ids.split() for name in names[each]][::-1]
        frames += [f"[wait:{reason}]" for reason in re.findall(r"reason:\[(\w+)\]", labels)]
        weights[";".join(frames)] += int(weight)
    return weights


def fields(data):
    """A protobuf message as lists of numbers or bytes, by field number."""
    found, at = defaultdict(list), 0

    def varint():
        nonlocal at
        value = shift = 0
        while True:
            byte = data[at]
            at, value, shift = at + 1, value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while at < len(data):
        number, wire_type = divmod(varint(), 8)
        assert wire_type in (0, 2)
        value = varint()
        if wire_type == 2:
            value, at = data[at:][:value], at + value
        found[number].append(value)
    return found


class Message:
    """The parts of a profile that servers check."""

    def __init__(self, packed):
        data = gzip.decompress(packed)
        parts = fields(memoryview(data))
        self.size = len(data)
        self.strings = [str(each, "utf-8") for each in parts[6]]
        self.samples = parts[2]
        self.types = [self.value_type(each) for each in parts[1]]
        self.period_type = self.value_type(parts[11][0])
        self.start_ns, self.duration_ns, self.period = (sum(parts[n]) for n in (9, 10, 12))
        self.ids = [[sum(fields(each)[1]) for each in parts[n]] for n in (3, 4, 5)]

    def value_type(self, data):
        return "/".join(self.strings[sum(fields(data)[n])] for n in (1, 2))

    def label_keys(self):
        labels = (label for sample in self.samples for label in fields(sample)[3])
        return {self.strings[fields(label)[1][0]] for label in labels}

"""Reads a file of version 1 as docs/format.md describes it, and shares nothing with lookback."""

import itertools
import struct
import subprocess
from types import SimpleNamespace

SKIPPABLE = 0x184D2A5B
REASONS = (
    "none lock disk network pipe fault memory stopped runqueue throttled other condition poll "
    "sleep child idle"
).split()
SUFFIXES = ["", "_[k]", "_[j]", "_[j]", "_[i]", ""]
THREADS, STACKS, ADDRESSES, TOTALS, WEIGHTS, TIMES = range(1, 7)

# By sheet: the names of its columns from 1, each with the mark of its coding.
SHEETS = {
    2: "parts step start_ns end_ns run_id first_sequence last_sequence recorded_ns position_ns "
    "has_text has_times",
    3: "run_idΔ sequenceΔ start_nsΔ end_nsΔ recorded_parts frequency_hz cpus threshold_us "
    "processorΔ has_times stalls_dropped events_dropped has_pressure memory_kibΔ available_kibΔ",
    4: "windows start_nsΔ end_nsΔ",
    5: "part blocks processes",
    6: "type offsetΔ size first_span last_span",
    8: "pidΔ tidΔ uid comm name user cgroup unit container script hint container_name pod "
    "parent ppidΔ ancestorΔ program",
    10: "pathΔ build_id",
    11: "nameΔ module file kind nameless",
    12: "parent← frameΔ",
    13: "unit",
    14: "stackΔ spanΔ thread count excess± reason syscall± state unfinished longest "
    "longest_start± waker waker_stack owner_tid records variance± role rival_cpus target event "
    "signal status",
    15: "threadΔ spanΔ rss_kib anon_kib",
    16: "address line",
    18: "more±",
    19: "low high earlier length_us weight",
}
# Sheet 15's columns from 32.
COUNTERS = (
    "user_us system_us runnable_us blocked_us voluntary_switches involuntary_switches migrations "
    "minor_faults major_faults"
).split()


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self):
        number = 0
        for shift in itertools.count(0, 7):
            (byte,) = self.take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number


def decode(data, rows, mark):
    cursor = Cursor(data)
    numbers = [cursor.number() for _ in range(rows)]
    signed = [(n >> 1) ^ -(n & 1) for n in numbers]
    if mark == "Δ":
        return [value % 2**64 for value in itertools.accumulate(signed)]
    if mark == "←":
        return [i - n for i, n in enumerate(numbers)]
    return signed if mark == "±" else numbers


def read_rows(sheet, rows, columns):
    if sheet == 1:
        return columns[1].decode().split("\0")[:rows]
    names = [*enumerate(SHEETS[sheet].split(), 1), *enumerate(COUNTERS * (sheet == 15), 32)]
    values = {
        name.rstrip("Δ±←"): decode(columns[at], rows, name[-1]) if at in columns else [0] * rows
        for at, name in names
    }
    return [SimpleNamespace(**dict(zip(values, row))) for row in zip(*values.values())]


def frame_content(data, offset):
    magic, size = struct.unpack_from("<II", data, offset)
    assert magic == SKIPPABLE
    return data[offset + 8 : offset + 8 + size]


def read_block(data, offset):
    """The rows of each sheet."""
    cursor = Cursor(subprocess.check_output(["zstdcat"], input=frame_content(data, offset)))
    sheets = {}
    while cursor.at < len(cursor.data):
        sheet, rows = cursor.number(), cursor.number()
        columns = {at: cursor.take(cursor.number()) for at in iter(cursor.number, 0)}
        if sheet == 1 or sheet in SHEETS:
            sheets[sheet] = read_rows(sheet, rows, columns)
    return sheets


def row_records(row, weight, more, times, span_ms):
    """The start in milliseconds, the length and the weight of each record that has a time. `more`
    is None if the row has no block of times; `times` is an iterator."""
    longest_us = weight if row.longest == 1 else max(row.longest - 1, 0)
    records = row.records if row.reason else row.count
    one_wait = longest_us and (
        (row.records == 1 and not row.unfinished) or (row.count <= 1 and weight <= longest_us + 2)
    )
    count = 0 if more is None else more + (0 if one_wait else records)
    if one_wait and not count:
        yield span_ms + row.longest_start, longest_us, weight
    start_ms, left = span_ms, weight
    for i, time in enumerate(itertools.islice(times, count)):
        start_ms += (128 * time.high + time.low) * (-1 if time.earlier else 1)
        share = row.count and weight * (i + 1) // row.count - weight * i // row.count
        own = min(time.weight - 1 if time.weight else time.length_us or share, left)
        yield start_ms, time.length_us, left if i + 1 == count >= records else own
        left -= own


class Shard:
    def __init__(self, data, places):
        self.blocks = [(place.type, read_block(data, place.offset)) for place in places]
        self.strings = self.rows(THREADS, 1) + self.rows(STACKS, 1)
        self.threads = self.rows(THREADS, 8)
        self.modules, self.frames, self.stacks = (self.rows(STACKS, n) for n in (10, 11, 12))

    def rows(self, block_type, sheet):
        return [row for type_, block in self.blocks if type_ == block_type for row in block[sheet]]

    def samples(self, block_type):
        for type_, block in self.blocks:
            for sample in block[14] if type_ == block_type else []:
                yield sample, sample.count * block[13][0].unit + sample.excess

    def records(self, spans):
        """Each record that has a time: its row, and what row_records() gives."""
        for (type_, block), (next_type, after) in zip(self.blocks, [*self.blocks[1:], (0, {})]):
            if type_ != WEIGHTS:
                continue
            timed = next_type == TIMES
            times = iter(after[19] if timed else [])
            for i, row in enumerate(block[14]):
                weight = row.count * block[13][0].unit + row.excess
                more = after[18][i].more if timed else None
                span_ms = spans[row.span].start_ns // 10**6
                for record in row_records(row, weight, more, times, span_ms):
                    yield row, *record
            assert next(times, None) is None

    def frames_from_leaf(self, stack):
        while stack:
            yield self.frames[self.stacks[stack].frame]
            stack = self.stacks[stack].parent

    def comm(self, thread):
        return self.strings[self.threads[thread].comm]

    def line(self, sample):
        frames = self.frames_from_leaf(sample.stack)
        names = [self.strings[frame.name] + SUFFIXES[frame.kind] for frame in frames]
        wait = [f"[wait:{REASONS[sample.reason]}]"] if sample.reason else []
        return ";".join([self.comm(sample.thread), *reversed(names), *wait])


class File:
    def __init__(self, path):
        data = path.read_bytes()
        assert frame_content(data, 0) == b"lookback" + struct.pack("<I", 1)
        offset, signature = struct.unpack("<Q8s", frame_content(data, len(data) - 24))
        assert signature == b"lookback"
        (self.summary,) = read_block(data, 20)[2]
        directory = read_block(data, offset)
        self.windows, self.spans = directory[3], directory[4]
        self.places = directory[6]
        places = iter(self.places)
        self.shards = [Shard(data, itertools.islice(places, row.blocks)) for row in directory[5]]

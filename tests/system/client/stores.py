"""Stores with known contents, written by the daemon's own code, and a way to run the client.

    store = make_store(window(0, cpu(thread("app"), "main;work;read_[k]", 50_000)))
    lookback("folded", "--dir", store).stdout

A stack is text from root to leaf, with the suffixes of folded text; `name@/path` sets a frame's
module. It may also be a list of such names, or of frame()s.
"""

import json
import os
import subprocess
import zlib

from paths import LOOKBACK, PROGRAMS

START = 1_700_000_400  # 2023-11-14 22:20:00 UTC, in seconds
NS = 10**9
PERIOD_US = 10_000
SUFFIXES = {"_[k]": "kernel", "_[j]": "jit", "_[i]": "inlined"}


def thread(comm, pid=None, tid=None, **labels):
    """Labels: name, uid, user, cgroup, unit, container, script, hint."""
    pid = 1000 + zlib.crc32(comm.encode()) % 30000 if pid is None else pid
    return {"comm": comm, "name": comm, "pid": pid, "tid": tid or pid, "user": "root", **labels}


def frame(text, **fields):
    """Fields: module, build_id, address, file, line, kind, nameless."""
    name, _, module = text.partition("@")
    kind = SUFFIXES.get(name[-4:])
    if name in ("[truncated]", "[lost]"):
        return {"name": name, "kind": "marker", **fields}
    module = module or ("[kernel]" if kind == "kernel" else "/usr/bin/app")
    return {"name": name[:-4] if kind else name, "kind": kind, "module": module, **fields}


def frames(stack):
    names = filter(None, stack.split(";")) if isinstance(stack, str) else stack
    return [frame(name) if isinstance(name, str) else name for name in names]


def sample(kind, who, stack, total, count, **fields):
    return dict(kind=kind, thread=who, stack=frames(stack), total=total, count=count, **fields)


def cpu(who, stack, us):
    return sample("cpu", who, stack, us, max(1, us // PERIOD_US))


def faults(who, stack, count):
    return sample("faults", who, stack, count, count)


def wait(who, stack, us, reason, count=1, waker_stack="", **fields):
    """Fields: waker (a thread), syscall (a number), syscall_name, state, unfinished, owner_tid,
    longest_us, longest_start_ns, records and count_variance. Without records and syscall_name, it
    is as release 1.0 wrote it."""
    fields = {"syscall": -1, "state": "S", "longest_us": us // max(count, 1), **fields}
    fields["syscall_number"], fields["state"] = fields["syscall"], ord(fields["state"])
    fields["syscall"] = fields.pop("syscall_name", "")
    waker_stack = frames(waker_stack)
    return sample("offcpu", who, stack, us, count, reason=reason, waker_stack=waker_stack, **fields)


def moment_ns(ms):
    return START * NS + round(ms * 10**6)


def running(who, stack, start_ms, length_ms=PERIOD_US // 1000):
    """The timed samples of a thread that runs from so many milliseconds after START."""
    times = range(start_ms, start_ms + length_ms, PERIOD_US // 1000)
    one = cpu(who, stack, PERIOD_US)
    return [{**one, "timed": True, "longest_start_ns": moment_ns(ms)} for ms in times]


def waiting(who, stack, start_ms, length_ms, reason, weight_ms=None, **fields):
    """One recorded wait, likewise. A sampled one has a weight above its length."""
    weight_ms = weight_ms or length_ms
    times = dict(longest_start_ns=moment_ns(start_ms), longest_us=round(length_ms * 1000))
    count = round(weight_ms / length_ms)
    us = round(weight_ms * 1000)
    return [wait(who, stack, us, reason, count, timed=True, records=1, **times, **fields)]


def piece_in(record, start_ns, end_ns):
    """What the daemon puts in a window of a record: a list of one piece, or none."""
    began_ns = record["longest_start_ns"]
    ended_ns = began_ns + record.get("longest_us", 0) * 1000
    if start_ns <= began_ns < end_ns and ended_ns <= end_ns:
        return [record]
    if began_ns >= end_ns or ended_ns <= start_ns:
        return []
    piece = {**record, "total": (min(ended_ns, end_ns) - max(began_ns, start_ns)) // 1000}
    if ended_ns > end_ns:
        piece.pop("waker", None)
        piece.update(unfinished=True, count=0, records=0, waker_stack=[])
        piece["longest_us"] = (end_ns - began_ns) // 1000
    return [piece]


def timed_windows(indexes, records, *contents, late_ms=0, **fields):
    """Windows with times, each with its share of the records of running() and waiting(), and all
    of the other contents. Their bounds are late by `late_ms`."""
    made = [window(index, *contents, has_times=True, **fields) for index in indexes]
    for each in made:
        each["start_ns"] += round(late_ms * 10**6)
        each["end_ns"] += round(late_ms * 10**6)
        for record in records:
            each["samples"] += piece_in(record, each["start_ns"], each["end_ns"])
    return made


def counters(who, **values):
    """Values: user_us, system_us, runnable_us, blocked_us, voluntary, involuntary, migrations,
    minor_faults, major_faults."""
    return {"thread": who, **values}


def window(index, *contents, seconds=10, start=START, **fields):
    """The index-th window from `start`, of samples and counters(). Fields: run_id, cpus,
    processor, threshold_us, lost={kind: weight}, stack_ends={end: count} and host={user_us,
    system_us, idle_us, iowait_us, irq_us, softirq_us, steal_us, switches}. With copies=N, it is the
    first of N that are alike."""
    return {
        "run_id": 1,
        "sequence": index,
        "start_ns": (start + index * seconds) * NS,
        "end_ns": (start + (index + 1) * seconds) * NS,
        "frequency_hz": 10**6 // PERIOD_US,
        "cpus": 4,
        "threshold_us": 10_000,
        "samples": [each for each in contents if "kind" in each],
        "counters": [each for each in contents if "kind" not in each],
        **fields,
    }


def write_store(directory, *windows):
    command = [PROGRAMS / "make_store", directory]
    subprocess.run(command, input=json.dumps(windows), text=True, check=True)
    return directory


def lookback(*arguments, status=0, stdin=None, **environment):
    """Run the client, in UTC unless TZ is given, and check its exit status."""
    inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "NO_COLOR")}
    result = subprocess.run(
        [LOOKBACK, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**inherited, "TZ": "UTC", "LOOKBACK_SOCKET": "/nonexistent/socket", **environment},
        timeout=60,
    )
    assert result.returncode == status, result.stderr
    return result


def lookback_json(*arguments, **options):
    return json.loads(lookback(*arguments, "--json", **options).stdout)

"""All that lookbackd costs with its default settings: CPU time, memory, disk, and its start."""

import argparse
import contextlib
import os
import socket
import subprocess
import time

from accounts import AccountedRecorder, bpf_statistics
from loads import BUILD_COMMS, BUILD_SCRIPT, loaded, perf_record, perf_script, repeating
from measure import Series, cpu_seconds, finish, interleave, seconds, size, table, target
from paths import BUILD
from recorder import Cgroup, Recorder
from servers import Nginx, Postgres, Redis
from weights import weight

WINDOW_S = 10
COMPACT_S = 300
SAMPLE_US = 1e6 / 98.618
PERF_SAMPLE_BYTES = 8600
MB = 1e6

PARTS = {
    "samples": ["lb_sample", "lb_fault"],
    "scheduler hooks": [
        "lb_waking",
        "lb_resume",
        "lb_resume_probe",
        "lb_fork",
        "lb_exec",
        "lb_exit",
        "lb_signal",
    ],
    "daemon": ["daemon"],
    "all": [],
}


def spent_in_a_window(recorder):
    before = recorder.spent()
    time.sleep(WINDOW_S)
    return recorder.spent() - before


def warm_up(recorder):
    time.sleep(WINDOW_S)
    recorder.settle()


def report_programs(rounds):
    elapsed, rows = sum(r.elapsed for r in rounds), []
    for name in rounds[0].runs:
        if runs := sum(r.runs[name] for r in rounds):
            each = sum(r.seconds[name] for r in rounds) / runs
            rows.append([name, f"{runs / elapsed:,.0f}", seconds(each)])
    table("The BPF programs in those windows", ["", "runs a second", "mean time"], rows)


def report_cpu(name, rounds, at_most):
    shares = {
        part: Series([100 * r.share(*names) for r in rounds]) for part, names in PARTS.items()
    }
    row = [name, *(series.text("{:.3f}%".format) for series in shares.values())]
    table(f"Share of the machine's CPU time, in {len(rounds)} windows", ["", *PARTS], [row])
    report_programs(rounds)
    # The mean, which unlike the median has the rounds in which files were compacted.
    mean = sum(shares["all"].values) / len(rounds)
    target(f"CPU with {name}", mean, at_most=at_most, unit="%")


def compacted_sample_bytes(recorder):
    """By the largest file of on-CPU stacks, which is a compacted one."""
    largest = max((recorder.state_dir / "profiles/cpu").iterdir(), key=os.path.getsize)
    lines = subprocess.check_output(["zstdcat", largest]).splitlines()
    samples = sum(int(line.rsplit(b" ", 1)[1]) for line in lines) / SAMPLE_US
    return largest.stat().st_size / samples, samples


def servers():
    """For one whole file of compacted windows, which begins on a multiple of its length."""
    with AccountedRecorder() as recorder, loaded(recorder.cgroup, Postgres, Redis, Nginx):
        warm_up(recorder)
        end = (time.time() // COMPACT_S + 2) * COMPACT_S + 2 * WINDOW_S
        rounds, resident = [], []
        while time.time() < end:
            rounds.append(spent_in_a_window(recorder))
            resident.append(recorder.resident_bytes())
        maps, peak = recorder.map_bytes(), recorder.resident_bytes("VmHWM")
        sample_bytes, samples = compacted_sample_bytes(recorder)
        store = recorder.status()["store"]

    report_cpu("three servers saturating it", rounds, at_most=0.9)
    third = len(resident) // 3
    thirds = [Series(resident[i * third :][:third]).median for i in range(3)]
    figures = {
        "BPF maps": size(maps),
        "resident, in each third of the run": ", ".join(map(size, thirds)),
        "resident at most": size(peak),
        f"disk for each of {samples:.0f} on-CPU samples, compacted": f"{sample_bytes:.1f} B",
        "the store's reach at this rate": f"{store['reach_s'] / 86400:.1f} days",
    }
    table("Memory and disk with those servers", ["", ""], figures.items())
    target("memory at its peak", (maps + peak) / MB, at_most=64, unit=" MB")
    target("perf's bytes a sample over ours", PERF_SAMPLE_BYTES / sample_bytes, at_least=500)


def build():
    with AccountedRecorder() as recorder, repeating(recorder.cgroup, BUILD_SCRIPT):
        warm_up(recorder)
        report_cpu("a gcc build", [spent_in_a_window(recorder) for _ in range(6)], at_most=0.4)


def idle():
    with AccountedRecorder() as recorder:
        crowd = [BUILD / "tests/programs/crowd", "200"]
        recorder.cgroup.start(crowd, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        warm_up(recorder)
        rounds = [spent_in_a_window(recorder) for _ in range(6)]
        threads = len((recorder.cgroup.path / "cgroup.threads").read_text().split())
    assert threads >= 200
    report_cpu("200 idle threads", rounds, at_most=0.1)


def sample():
    """Ours is all that the daemon does, waits too. perf's leaves out its time in the kernel."""
    with AccountedRecorder() as recorder, repeating(recorder.cgroup, BUILD_SCRIPT) as cgroup:
        warm_up(recorder)
        data = recorder.folder / "perf.data"

        def ours():
            before = weight(recorder.folded())
            spent = spent_in_a_window(recorder).total
            return spent / ((weight(recorder.folded()) - before) / SAMPLE_US)

        def perf():
            spent = perf_record(cgroup, "dwarf", WINDOW_S, data) + cpu_seconds(perf_script(data))
            samples = subprocess.check_output(perf_script(data, "-G", "-F", "tid")).count(b"\n")
            return spent / samples

        results = interleave({"lookbackd": ours, "perf record and script": perf}, 3, warmup=0)
        assert weight(recorder.folded("--comm", BUILD_COMMS)) > 0.9 * weight(recorder.folded())
    rows = [[name, series.text(seconds)] for name, series in results.items()]
    table("From a sample to its named stack, on a gcc build", ["", "CPU time"], rows)
    ratio = (results["perf record and script"] / results["lookbackd"]).median
    target("perf's cost over lookbackd's", ratio, at_least=12, unit="x")


def seconds_to_ready(recorder):
    """Until it tells the service manager so."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path := recorder.folder / "notify"))
        manager.settimeout(60)
        start = time.perf_counter()
        environment = os.environ | {"NOTIFY_SOCKET": str(path)}
        recorder.process = subprocess.Popen(
            recorder.command, env=environment, stderr=subprocess.DEVNULL
        )
        while b"READY=1" not in manager.recv(4096):
            pass
        elapsed = time.perf_counter() - start
        recorder.stop()
        path.unlink()
        return elapsed


def start():
    with contextlib.ExitStack() as stack:
        recorder = stack.enter_context(contextlib.closing(Recorder()))
        cgroup = stack.enter_context(contextlib.closing(Cgroup(recorder.cgroup)))
        for kind in Postgres, Redis, Nginx:
            stack.enter_context(contextlib.closing(kind(cgroup)))
        cold = seconds_to_ready(recorder)
        warm = Series([seconds_to_ready(recorder) for _ in range(7)])
    rows = [["with an empty cache", seconds(cold)], ["caches warm", warm.text(seconds)]]
    table("From start to ready, beside three servers", ["", "time"], rows)
    target("start to ready", warm.median, at_most=1, unit=" s")


def main():
    rows = {row.__name__: row for row in (start, idle, build, sample, servers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", action="append", choices=rows, help="all by default")
    with bpf_statistics():
        for name in parser.parse_args().row or rows:
            rows[name]()
    finish()


if __name__ == "__main__":
    main()

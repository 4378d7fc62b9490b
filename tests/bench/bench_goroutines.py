"""What Go processes that keep running cost: all the CPU time of the daemon and its children, less
that of a daemon with nothing to record."""

import argparse
import time

from accounts import AccountedRecorder
from measure import finish, percent, seconds, size, table, target
from quotes import Quotes, quotes_program

CASES = [(1, 0), (1, 2_000), (1, 100_000), (30, 2_000)]  # processes, and idle goroutines in each


def measure(processes, goroutines, duration):
    with AccountedRecorder() as recorder:
        servers = [Quotes(recorder.cgroup, [quotes_program("debian")]) for _ in range(processes)]
        for server in servers:
            server.start("idle", goroutines)

        def run(length):
            """A request every half second keeps each process from being passed over."""
            spent, status = recorder.spent(), recorder.poll()["goroutines"]
            for _ in range(2 * length):
                for server in servers:
                    server.get("/none")
                time.sleep(0.5)
            spent, after = recorder.spent() - spent, recorder.poll()["goroutines"]
            return spent, {key: after[key] - status[key] for key in after}

        run(15)
        spent, read = run(duration)
        return {
            "daemon": spent.seconds["daemon"] / spent.elapsed,
            "readings": read["cpu_us"] / 1e6 / spent.elapsed,
            "each": read["cpu_us"] / 1e6 / max(read["readings"], 1),
            "interval": spent.elapsed * processes / max(read["readings"], 1),
            "memory": recorder.resident_bytes(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    none = measure(0, 0, options.seconds)["daemon"]
    results = {case: measure(*case, options.seconds) for case in CASES}
    header = [
        "Processes",
        "Goroutines",
        "Of a CPU",
        "In readings",
        "A reading",
        "Every",
        "Resident",
    ]
    rows = [
        [
            *case,
            percent(r["daemon"] - none),
            percent(r["readings"]),
            seconds(r["each"]),
            seconds(r["interval"]),
            size(r["memory"]),
        ]
        for case, r in results.items()
    ]
    table(f"Beyond a daemon that records nothing, which takes {percent(none)}", header, rows)
    most = results[1, 100_000]["daemon"] - none
    target("100,000 goroutines, of a CPU", 100 * most, at_most=0.3, unit="%")
    target("readings of 30 processes", 100 * results[30, 2_000]["readings"], at_most=1, unit="%")
    finish()


if __name__ == "__main__":
    main()

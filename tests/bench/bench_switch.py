"""What lookbackd adds to a context switch, beside offcputime, both watching only the workload."""

import argparse
import contextlib
import statistics
import subprocess
import time
from pathlib import Path

from measure import Series, finish, interleave, seconds, table, target
from paths import BUILD
from recorder import Recorder, wait_until

BURST_S = 0.02
BURSTS = 15


class PingPong:
    def __init__(self, cgroup):
        program = BUILD / "tests/bench/pingpong"
        self.process = cgroup.start([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.trips = round(BURST_S / 2 / min(self.burst(1000) for _ in range(5)))

    def burst(self, trips):
        self.process.stdin.write(b"%d\n" % trips)
        self.process.stdin.flush()
        return float(self.process.stdout.readline())

    def switch_seconds(self):
        return statistics.median(self.burst(self.trips) for _ in range(BURSTS))


@contextlib.contextmanager
def lookbackd(recorder):
    recorder.start()
    yield
    recorder.stop()


@contextlib.contextmanager
def offcputime(pid):
    def attached():
        assert tool.poll() is None, "offcputime failed"
        with contextlib.suppress(FileNotFoundError):
            descriptors = Path(f"/proc/{tool.pid}/fd").iterdir()
            return any("bpf_link" in str(fd.readlink()) for fd in descriptors)

    with subprocess.Popen(["offcputime", "-p", str(pid)], stdout=subprocess.DEVNULL) as tool:
        try:
            wait_until(attached, "offcputime is attached")
            yield
        finally:
            tool.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds

    with contextlib.closing(Recorder()) as recorder:
        workload, bare = PingPong(recorder.cgroup), Series([])

        def added(tool):
            """Against the bare cost just before and after, since a host's speed drifts."""
            before = workload.switch_seconds()
            with tool:
                time.sleep(0.2)
                during = workload.switch_seconds()
            time.sleep(0.2)
            bare.values.append((before + workload.switch_seconds()) / 2)
            return during - bare.values[-1]

        contenders = {
            "lookbackd": lambda: added(lookbackd(recorder)),
            "offcputime": lambda: added(offcputime(workload.process.pid)),
        }
        results = interleave(contenders, rounds, warmup=0)

    rows = [[f"added by {name}", series.text(seconds)] for name, series in results.items()]
    table("A context switch", ["", "CPU time"], [["pipe ping-pong", bare.text(seconds)], *rows])
    share = results["lookbackd"].median / results["offcputime"].median
    target("lookbackd's share of offcputime's cost", share, at_most=1 / 8)
    finish()


if __name__ == "__main__":
    main()

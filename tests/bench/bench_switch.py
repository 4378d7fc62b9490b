"""What lookbackd adds to a context switch, beside offcputime, both watching only the workload."""

import argparse
import contextlib
import functools
import subprocess

from accounts import descriptors
from hooks import Hooks
from measure import Series, finish, interleave, seconds, table, target
from paths import BUILD
from recorder import Recorder, wait_until

TRIPS = 2500


class PingPong:
    def __init__(self, cgroup):
        program = BUILD / "tests/bench/pingpong"
        self.process = cgroup.start([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.switch_seconds()

    def switch_seconds(self, trips=TRIPS):
        self.process.stdin.write(b"%d\n" % trips)
        self.process.stdin.flush()
        return float(self.process.stdout.readline())


def hooks_of_lookbackd(recorder, workload):
    """Once the daemon has loaded the workload's unwind tables, so that walks are whole."""
    recorder.start()
    workload.switch_seconds(20 * TRIPS)
    recorder.settle()
    hooks = Hooks(recorder.pid)
    recorder.stop()
    return hooks


def hooks_of_offcputime(pid):
    def attached():
        assert tool.poll() is None, "offcputime failed"
        return descriptors(tool.pid, "link")

    with subprocess.Popen(["offcputime", "-p", str(pid)], stdout=subprocess.DEVNULL) as tool:
        try:
            wait_until(attached, "offcputime is attached")
            return Hooks(tool.pid)
        finally:
            tool.kill()


def added(workload, hooks, bare):
    """Against the rounds without programs just before and after."""
    before = workload.switch_seconds()
    with hooks.attached():
        workload.switch_seconds()  # The programs find that they have missed switches.
        during = workload.switch_seconds()
    bare.values.append((before + workload.switch_seconds()) / 2)
    return during - bare.values[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=120)
    rounds = parser.parse_args().rounds

    with contextlib.closing(Recorder()) as recorder:
        workload, bare = PingPong(recorder.cgroup), Series([])
        tools = {
            "lookbackd": hooks_of_lookbackd(recorder, workload),
            "offcputime": hooks_of_offcputime(workload.process.pid),
        }
        contenders = {n: functools.partial(added, workload, h, bare) for n, h in tools.items()}
        results = interleave(contenders, rounds)

    series = {"pipe ping-pong": bare} | {f"added by {name}": s for name, s in results.items()}
    rows = [[name, s.text(seconds), seconds(s.error)] for name, s in series.items()]
    table("A context switch", ["", "CPU time", "the median's error"], rows)
    ratio = results["offcputime"].median / results["lookbackd"].median
    target("offcputime's cost over lookbackd's", ratio, at_least=12, unit="x")
    finish()


if __name__ == "__main__":
    main()

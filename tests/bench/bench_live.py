"""What a live `top` costs the daemon on 2,200 threads, against its usual cost."""

import argparse
import os
import pty
import statistics
import subprocess
import sys
import threading
import time

from accounts import AccountedRecorder
from measure import finish, interleave, seconds, table, target
from paths import LOOKBACK, PROGRAMS
from windows import WindowMeter

THREADS = 2200
# The first screen is no update, and is left out. The daemon has no other work during this time.
START_S = 0.5
NAPPING = """import sys, threading, time
def nap():
    while True: time.sleep(1)
for _ in range(int(sys.argv[1])):
    threading.Thread(target=nap).start()
    time.sleep(1 / int(sys.argv[1]))
print("started", flush=True)
sys.stdin.read()"""


def terminal_open():
    """A terminal whose output is thrown away."""
    screen, terminal = pty.openpty()

    def discard():
        while os.read(screen, 65536):
            pass

    threading.Thread(target=discard, daemon=True).start()
    return terminal


def compare(terminal, napping, rounds):
    with AccountedRecorder() as recorder:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        asleep = [PROGRAMS / "crowd", str(THREADS - napping)]
        for command in asleep, [sys.executable, "-c", NAPPING, str(napping)]:
            assert recorder.cgroup.start(command, **pipes).stdout.readline()
        meter = WindowMeter(recorder)

        def live():
            command = [LOOKBACK, "top", "--socket", recorder.socket]
            environment = os.environ | {"TERM": "xterm"}
            with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=environment) as top:
                time.sleep(START_S)
                meter.take()
                spent = meter.lap()
                assert top.poll() is None, "top has exited"
                top.terminate()
            return spent

        results = interleave({"usual": meter.lap, "top is live": live}, rounds)

    mean = {name: statistics.mean(series.values) for name, series in results.items()}
    rows = [[name, series.text(seconds), seconds(mean[name])] for name, series in results.items()]
    load = f"{THREADS:,} threads, of which {napping} wake each second"
    table(f"The daemon in a window: {load}", ["", "median", "mean"], rows)
    target(f"live top, {load}", mean["top is live"] / mean["usual"], at_most=2, unit="x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    # With a multiple of six, both states have equally many windows in which files are compacted.
    parser.add_argument("--rounds", type=int, default=12)
    rounds = parser.parse_args().rounds
    terminal = terminal_open()
    for napping in 200, 0:
        compare(terminal, napping, rounds)
    finish()


if __name__ == "__main__":
    main()

"""What execs cost the daemon on overlayfs, as in a container, and on a plain filesystem."""

import argparse

from accounts import AccountedRecorder
from exec_loop import ExecLoop
from measure import finish, interleave, seconds, table, target
from windows import WindowMeter

EXECS = 4000  # in a window, which they must not outlast
SAME = 1.1  # for the noise between equal loads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds

    with AccountedRecorder() as recorder:
        loop = ExecLoop(recorder.cgroup, recorder.folder / "layers")
        for folder in "plain", "overlay":
            loop.run(folder, EXECS // 10)
        meter = WindowMeter(recorder)

        def cost(folder):
            loop.run(folder, EXECS)
            return meter.lap()

        contenders = {"plain": lambda: cost("plain"), "overlayfs": lambda: cost("overlay")}
        results = interleave(contenders, rounds, warmup=0)

    rows = [[name, series.text(seconds)] for name, series in results.items()]
    table(f"A window with {EXECS:,} execs", ["filesystem", "the daemon and its children"], rows)
    ratio = results["overlayfs"] / results["plain"]
    target("overlayfs against plain", ratio.median, at_most=SAME, unit="x")
    finish()


if __name__ == "__main__":
    main()

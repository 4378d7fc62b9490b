"""What a sample of a Python program costs, beside py-spy at the same rate."""

import argparse
import sys
import time

from accounts import AccountedRecorder, bpf_statistics
from conda import conda_program
from measure import cpu_seconds, finish, interleave, seconds, size, table, target
from weights import weight, whole_share

HZ = 99
WINDOW_S = 10
SPY_OPTIONS = [[], ["--nonblocking"], ["--native"]]

# Deep stacks that seldom repeat, through a hundred functions of the standard library.
WORKLOAD = """
import argparse, ast, copy, inspect
tree = ast.parse(inspect.getsource(argparse))
while True:
    ast.unparse(copy.deepcopy(tree))
"""


def spy_cost(command, output):
    """Less a short run, which leaves its start out. What its pauses cost the program is not in."""

    def record(duration):
        spent = cpu_seconds([*command, f"--duration={duration}", "--format=raw", "-o", output])
        return spent, sum(int(line.split()[-1]) for line in output.read_bytes().splitlines())

    (short, few), (long, many) = record(1), record(WINDOW_S // 2)
    return (long - short) / (many - few)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to profile")
    options = parser.parse_args()
    spy = conda_program("py-spy", "py-spy") or sys.exit("py-spy is fetched with micromamba")

    with bpf_statistics(), AccountedRecorder() as recorder:
        process = recorder.cgroup.start([options.python, "-c", WORKLOAD])
        time.sleep(1)
        recorder.settle()
        time.sleep(WINDOW_S)
        since = f"@{time.time() + WINDOW_S:.0f}"
        record = [spy, "record", f"--rate={HZ}", f"--pid={process.pid}"]
        contenders = {"lookbackd": lambda: recorder.sample_cost(WINDOW_S)}
        for words in SPY_OPTIONS:
            contenders[" ".join(["py-spy", *words])] = lambda words=words: spy_cost(
                [*record, *words], recorder.folder / "raw"
            )
        results = interleave(contenders, options.rounds, warmup=0)
        stacks = recorder.folded("--since", since)
        memory = recorder.map_bytes() + recorder.resident_bytes("VmHWM")

    depth = sum(stack.count("_[j]") * value for stack, value in stacks.items()) / weight(stacks)
    rows = [[name, series.text(seconds)] for name, series in results.items()]
    table(f"A sample of {depth:.0f} Python frames, at {HZ} Hz", ["", "CPU time"], rows)
    print(f"lookbackd and its maps took at most {size(memory)}")
    target("whole stacks", 100 * whole_share(stacks), at_least=99, unit="%")
    ours = results.pop("lookbackd")
    share = max((ours / theirs).median for theirs in results.values())
    target("lookbackd's share of py-spy's lowest cost", share, at_most=1)
    finish()


if __name__ == "__main__":
    main()

"""What a sample of a busy JVM costs, beside the flight recorder's at the same rate; and the memory
that ten JVMs take."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

from accounts import AccountedRecorder, bpf_statistics
from managed import java_classes, javac_command, jdk_program
from measure import finish, interleave, seconds, size, table, target
from weights import weight, whole_share

WINDOW_S = 10
JVMS = 10
ONLY_SAMPLES = [
    "settings=none",
    "+jdk.ExecutionSample#enabled=true",
    "+jdk.ExecutionSample#period=10ms",
]


def start_compiler(recorder, build, name):
    (output := recorder.folder / name).mkdir()
    javac = javac_command(Path("javac"), output) or sys.exit("JDK 8 is fetched with micromamba")
    command = [jdk_program(build), "-cp", java_classes(), "Compiler", *javac[1:]]
    return recorder.cgroup.start(command, stdout=subprocess.PIPE)


def our_cost(recorder, shares):
    """All that the daemon and its programs do in a window: waits, naming and storing too."""
    time.sleep(1)
    since, start = time.time(), recorder.spent()
    time.sleep(WINDOW_S)
    spent = recorder.spent() - start
    shares.append(spent)
    words = "--since", f"@{since:.2f}", "--until", f"@{since + spent.elapsed:.2f}"
    return spent.total / weight(recorder.folded("--count=samples", *words))


def jfr_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    own = [task for task in tasks if (task / "comm").read_text().startswith("JFR")]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in own) / 1e9


def jfr_cost(process, build, path):
    """Of its own threads. What its pauses cost the program is not in, nor its start and end."""

    def jcmd(*words):
        subprocess.run(
            [jdk_program(build, "jcmd"), str(process.pid), *words], check=True, capture_output=True
        )

    jcmd("JFR.start", "name=bench", *ONLY_SAMPLES)
    start, since = jfr_seconds(process.pid), time.monotonic()
    time.sleep(WINDOW_S)
    spent = jfr_seconds(process.pid) - start
    elapsed = time.monotonic() - since
    jcmd("JFR.stop", "name=bench", f"filename={path}")
    summary = subprocess.check_output([jdk_program(build, "jfr"), "summary", path], text=True)
    samples = int(re.search(r"jdk.ExecutionSample +(\d+)", summary)[1])
    return spent / (samples * elapsed / (time.monotonic() - since))


def measure_cpu(options):
    with bpf_statistics(), AccountedRecorder() as recorder:
        process = start_compiler(recorder, options.build, "classes")
        for _ in range(10):
            assert process.stdout.readline()
        shares, since = [], f"@{time.time():.0f}"
        contenders = {
            "lookbackd": lambda: our_cost(recorder, shares),
            "JFR": lambda: jfr_cost(process, options.build, recorder.folder / "own.jfr"),
        }
        results = interleave(contenders, options.rounds, warmup=0)
        stacks = recorder.folded("--since", since, "--thread=java")

    depth = sum(stack.count("_[j]") * value for stack, value in stacks.items()) / weight(stacks)
    rows = [[name, series.text(seconds)] for name, series in results.items()]
    table(
        f"A sample of javac, whose main thread is {depth:.0f} methods deep", ["", "CPU time"], rows
    )
    for part in "lb_sample", "daemon":
        print(
            f"{part}: {100 * sum(s.share(part) for s in shares) / len(shares):.2f}% of the machine"
        )
    target("whole stacks", 100 * whole_share(stacks), at_least=99, unit="%")
    share = sum(spent.share() for spent in shares) / len(shares)
    target("CPU, with a busy JVM", 100 * share, at_most=1, unit="%")


def measure_memory(options):
    with AccountedRecorder() as recorder:
        alone = recorder.status()["cost"]["map_bytes"], recorder.resident_bytes()
        for number in range(JVMS):
            start_compiler(recorder, options.build, str(number))
        time.sleep(9 * WINDOW_S)
        busy = recorder.status()["cost"]["map_bytes"], recorder.resident_bytes("VmHWM")
    rows = [["No JVM", *map(size, alone)], [f"{JVMS} that run javac", *map(size, busy)]]
    table("Memory", ["", "BPF maps", "The daemon at its peak"], rows)
    target(f"memory with {JVMS} JVMs", sum(busy) / 1e6, at_most=64, unit=" MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--build", default="debian", help="or a version of conda-forge's, from 17 on"
    )
    options = parser.parse_args()
    measure_cpu(options)
    measure_memory(options)
    finish()


if __name__ == "__main__":
    main()

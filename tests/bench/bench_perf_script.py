"""Reading 100 MB of perf script text, against a plain collapse in Perl.

$STACKCOLLAPSE_PERF may name FlameGraph's stackcollapse-perf.pl, to measure that as well.
"""

import functools
import os
import random
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from measure import cpu_seconds, finish, interleave, seconds, size, table, target
from paths import LOOKBACK

TEXT_BYTES = 100 * 10**6
STACKS = 20_000
FUNCTIONS = 4_000
MODULES = ["/usr/sbin/server", "/usr/lib/x86_64-linux-gnu/libc.so.6", "[kernel.kallsyms]"]

# The least that gives the same result for this text: no events, inlining or tidying of names.
PERL_COLLAPSE = r"""
while (<>) {
    if (/^\s+\w+ (.+) \((.*)\)$/) {
        my ($name, $module) = ($1, $2);
        $name =~ s/\+0x[0-9a-f]+$//;
        unshift @stack, $module =~ /^\[/ ? "${name}_[k]" : $name;
    } elsif (/^(\S+) .*: +(\d+) \S+: $/) {
        ($process, $period) = ($1, $2);
    } else {
        $weights{join ";", $process, @stack} += $period;
        @stack = ();
    }
}
print "$_ $weights{$_}\n" for sort keys %weights;
"""


def frame_line(function: int, offset: int) -> str:
    layer = function * len(MODULES) // FUNCTIONS
    address = (0x55D0C0000000, 0x7F3A00000000, 0xFFFFFFFF81000000)[layer] + 512 * function + offset
    return f"\t{address:16x} subsystem_operation_{function}+{offset:#x} ({MODULES[layer]})\n"


def write_text(path: Path) -> None:
    """Stacks share their callers as a program's do; the leaf is at any instruction."""
    chance = random.Random(1)
    stacks = [[0]]
    while len(stacks) < STACKS:
        stack = chance.choice(stacks)[: chance.randrange(8, 30)]
        for _ in range(chance.randrange(1, 8)):
            stack.append(min(stack[-1] + chance.randrange(1, 400), FUNCTIONS - 1))
        stacks.append(stack)
    callers = ["".join(frame_line(f, f % 97) for f in stack[-2::-1]) for stack in stacks]
    with path.open("w") as text:
        written = 0
        while written < TEXT_BYTES:
            number = int(STACKS * chance.random() ** 3)
            written += text.write(
                f"server {4000 + chance.randrange(8):5} [{chance.randrange(8):03}] "
                f"{1000 + written / 1e6:.6f}:   10101010 cpu-clock:pppH: \n"
                f"{frame_line(stacks[number][-1], chance.randrange(64))}{callers[number]}\n"
            )


def output(command: list[Any]) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout


def peak_bytes(path: Path, copies: int) -> int:
    """GNU time measures, since a child of this process would start with its size."""
    with subprocess.Popen(["cat", *[path] * copies], stdout=subprocess.PIPE) as cat:
        command = ["/usr/bin/time", "-f", "%M", str(LOOKBACK), "folded", "--input", "-"]
        result = subprocess.run(command, stdin=cat.stdout, check=True, capture_output=True)
    return 1024 * int(result.stderr.split()[-1])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "perf.txt"
        write_text(path)
        commands: dict[str, list[Any]] = {
            "lookback folded": [LOOKBACK, "folded", "--input", path],
            "plain Perl": ["perl", "-e", PERL_COLLAPSE, path],
        }
        if script := os.environ.get("STACKCOLLAPSE_PERF"):
            commands["stackcollapse-perf.pl"] = ["perl", script, "--all", path]
        (folded,) = {output(command) for command in commands.values()}  # they must agree
        runs = {name: functools.partial(cpu_seconds, each) for name, each in commands.items()}
        results = interleave(runs, rounds=5, warmup=0)
        once, four_times = peak_bytes(path, 1), peak_bytes(path, 4)

    ours = results["lookback folded"]
    table(
        f"100 MB of perf script text, {len(folded.splitlines()):,} distinct stacks",
        ["reader", "CPU time", "ratio"],
        [[name, each.text(seconds), (each / ours).text()] for name, each in results.items()],
    )
    print(f"peak memory: {size(once)}; for the same text four times over: {size(four_times)}")
    target("speed-up on plain Perl", (results["plain Perl"] / ours).median, at_least=10, unit="x")
    target("memory for 400 MB against 100 MB", four_times / once, at_most=1.1, unit="x")
    finish()


if __name__ == "__main__":
    main()

"""leaker.py ROUNDS: as leaker.c, with objects that are too large for Python's own allocator."""

import os
import sys
import time

kept: list[bytes] = []


def churn() -> int:
    return sum(sys.getsizeof(block) for block in [bytes([i]) * 20_000 for i in range(16)])


def leak(round: int) -> int:
    kept[round] = b"%d" % (round % 10) * 3000
    return sys.getsizeof(kept[round])


rounds = int(sys.argv[1])
kept.extend([b""] * rounds)
churned = leaked = 0
start_ns = time.monotonic_ns()
for number in range(rounds):
    churned += churn()
    leaked += leak(number)
print(f"churn {churned}\nleak {leaked}\nns {time.monotonic_ns() - start_ns}", flush=True)
# An orderly exit would free what it has leaked.
os._exit(0)

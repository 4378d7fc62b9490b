"""Sums over folded stacks, and how far a sampled one may lie from the truth."""

import math
import re
from typing import Mapping

Stacks = Mapping[str, int]

# One correct result in 1.7 million lies further out.
SIGMAS = 5

# The frames below a thread's function: clone3 and start_thread, which libc does not export.
THREAD_ROOT = r"(?:;(?:__)?clone3?|;\[libc\.so\.6\+0x\w+\]);\[libc\.so\.6\+0x\w+\]"


def weight(stacks: Stacks, pattern: str = "") -> int:
    return sum(value for stack, value in stacks.items() if re.search(pattern, stack))


def user_frames(stack: str) -> list[str]:
    frames = stack.split(";")[1:]
    return [frame for frame in frames if not frame.endswith("_[k]") and "[wait:" not in frame]


def whole_share(stacks: Stacks) -> float:
    """Of the weight that has a user stack, the share whose stack reaches its root."""
    walked = {stack: value for stack, value in stacks.items() if user_frames(stack)}
    return 1 - weight(walked, r";\[(truncated|lost)\]") / weight(walked)


def sampling_error(expected: float, sample_weight: float) -> float:
    """For a sum of samples of one weight that fall at random, and one more for rounding."""
    return SIGMAS * math.sqrt(expected * sample_weight) + sample_weight


def own_answer(output: str) -> dict[str, int]:
    """What a workload printed about itself: a name and a number on each line."""
    return {name: int(number) for name, number in map(str.split, output.splitlines())}

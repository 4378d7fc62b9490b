"""What the tests of runtimes share."""

import math
import re
import subprocess

import pytest
from conda import conda_program
from recorder import SAMPLE_US, wait_until
from weights import SIGMAS, sampling_error, weight, whole_share

# An older stack's weight can differ by so much between two answers.
ROUNDING = 10


def from_conda(package, name):
    return required(conda_program(package, name))


def required(from_conda_forge):
    return from_conda_forge or pytest.skip("micromamba is not installed")


def start(recorder, command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return recorder.cgroup.start(command, text=True, **pipes, **options)


def tell(process, line):
    """Its answer."""
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline()


def frames(*names, file="service.py"):
    """A pattern for these functions, each called by the one before."""
    return ";".join(re.escape(f"{name} ({file})_[j]") for name in names)


def assert_share(stacks, pattern, share):
    expected = share * weight(stacks)
    error = sampling_error(expected, SAMPLE_US)
    assert expected > error, "too few samples to tell"
    assert weight(stacks, pattern) == pytest.approx(expected, abs=error), (pattern, stacks)


def gained(recorder, action, *words):
    """The stacks that are recorded during the action."""
    before = recorder.folded(*words)
    action()
    after = recorder.folded(*words).items()
    return {stack: total - before.get(stack, 0) for stack, total in after}


def only(stacks, pattern):
    return {stack: value for stack, value in stacks.items() if re.search(pattern, stack)}


def work(recorder, process, line, *words):
    """The stacks that a job adds, and the numbers in its answer."""
    answers = []
    selection = words or [f"--pid={process.pid}"]
    stacks = gained(recorder, lambda: answers.append(tell(process, line)), *selection)
    added = {stack: value for stack, value in stacks.items() if value > ROUNDING}
    return added, list(map(int, answers[0].split()))


def warm_up(recorder, process, line):
    """Repeats a job until a run brings no new file, and its stacks are whole."""

    def is_known():
        stacks, _ = work(recorder, process, line)
        recorder.settle()
        return stacks and whole_share(stacks) > 0.9

    wait_until(is_known, "its files are known")


def assert_whole_and_named(stacks):
    """Functions of stripped native files have no names to be found."""
    assert whole_share(stacks) >= 0.99, only(stacks, r"\[truncated\]")
    managed = sum(stack.count("_[j]") * value for stack, value in stacks.items())
    unnamed = sum(stack.count("[unknown]") * value for stack, value in stacks.items())
    assert unnamed <= 0.01 * managed > 0, only(stacks, r"\[unknown\]")


def assert_agreement(ours, theirs):
    """Each is a list of samples, and each of those the set of its functions. The functions that are
    in a tenth of either must have the same share of both."""
    names = {name for sample in ours + theirs for name in sample}
    shares = {n: [sum(n in s for s in each) / len(each) for each in (ours, theirs)] for n in names}
    hot = {name: pair for name, pair in shares.items() if max(pair) >= 0.1}
    error = SIGMAS * math.sqrt(0.25 / len(ours) + 0.25 / len(theirs))
    assert len(hot) >= 2 and error < 0.2, f"{len(ours)} and {len(theirs)} samples are too few"
    apart = {name: pair for name, pair in hot.items() if abs(pair[0] - pair[1]) > error}
    assert not apart, f"{apart} differ by over {error}"

"""What the tests of runtimes share."""

import re
import subprocess

import pytest
from conda import conda_program
from paths import ROOT
from recorder import SAMPLE_US
from weights import sampling_error, weight

SOURCES = ROOT / "tests/programs/runtimes"


def from_conda(package, name):
    return conda_program(package, name) or pytest.skip("micromamba is not installed")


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

"""More unwind tables, and more builds of a runtime, than a small host has."""

import os
import struct
import subprocess

import pytest
from binaries import gcc_cc1
from recorder import Recorder, wait_until
from weights import weight, whole_share
from witness import copy_program

MIB = 2**20
FAKE_PYTHON = """#include <unistd.h>
const unsigned long Py_Version = 0x0309fef0;
void PyEval_EvalCode(void) { pause(); }
int main(void) { PyEval_EvalCode(); }
"""


def files(recorder):
    return recorder.status()["files"]


def stacks_of_next(recorder, seconds, *words):
    """What is recorded from now on, until that is so much CPU time."""
    before = recorder.folded(*words)
    wait_until(lambda: weight(recorder.folded(*words)) > weight(before) + seconds * 1e6, "it ran")
    return {stack: n - before.get(stack, 0) for stack, n in recorder.folded(*words).items()}


def start_compiler(recorder, name, busy):
    """A copy of gcc's cc1, whose table takes more than a chunk."""
    cc1 = gcc_cc1()
    command = [copy_program(cc1, recorder.folder / name), "-quiet", "-O2", "-o", os.devnull]
    if not busy:
        return recorder.cgroup.start(command, stdin=subprocess.PIPE)
    source = recorder.folder / "source.c"
    line = "int f{0}(int *p) {{ int s = 0; for (; *p; p++) s += *p % {0}; return s; }}\n"
    source.write_text("".join(line.format(n) for n in range(1, 50000)))
    return recorder.cgroup.start([*command, source])


@pytest.mark.unsanitized
def test_table_memory_grows_with_need():
    with Recorder(window="1s") as recorder:
        assert files(recorder)["table_memory_bytes"] <= MIB
        start_compiler(recorder, "compiler", busy=True)
        wait_until(lambda: weight(recorder.folded("--comm=compiler"), ";main;"), "it has tables")
        recorder.settle()
        grown = files(recorder)
        assert MIB < grown["table_bytes"] <= grown["table_memory_bytes"]
        assert grown["table_memory_bytes"] < grown["table_bytes"] + 2 * MIB
        assert whole_share(stacks_of_next(recorder, 1, "--comm=compiler")) >= 0.95


@pytest.mark.slow
def test_table_memory_is_given_back():
    with Recorder(window="1s") as recorder:
        # With so many files known, an idle one is forgotten in a few windows and not in an hour.
        for n in range(520):
            recorder.cgroup.start([copy_program("/bin/sleep", recorder.folder / str(n)), "999"])
        wait_until(lambda: files(recorder)["indexed"] > 520, "they have their tables")
        least = files(recorder)["table_bytes"] + 5 * MIB
        compilers = [start_compiler(recorder, f"compiler{n}", busy=False) for n in range(3)]
        wait_until(lambda: files(recorder)["table_bytes"] > least, "their tables are loaded")
        recorder.settle()
        grown = files(recorder)["table_memory_bytes"]
        for compiler in compilers:
            compiler.kill()
        wait_until(lambda: files(recorder)["table_memory_bytes"] < grown, "memory is given back")


@pytest.mark.slow
def test_large_programs_all_have_their_tables_by_default():
    with Recorder(window="1s") as recorder:
        start_compiler(recorder, "compiler", busy=True)
        waiting = dict(stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=recorder.folder)
        for clang in "clang", "clang-19":
            recorder.cgroup.start([clang, "-fsyntax-only", "-xc", "-"], **waiting)
        recorder.cgroup.start(["node", "-"], **waiting)
        wait_until(lambda: files(recorder)["table_bytes"] > 16 * MIB, "their tables are loaded")
        recorder.settle()
        assert not files(recorder)["evicted"]
        assert whole_share(stacks_of_next(recorder, 1, "--comm=compiler")) >= 0.95


def test_at_the_bound_the_busy_program_keeps_its_table():
    with Recorder(window="1s", unwind_size="3M") as recorder:
        start_compiler(recorder, "early", busy=False)
        wait_until(lambda: files(recorder)["table_bytes"] > 1.5 * MIB, "no second table would fit")
        start_compiler(recorder, "busy", busy=True)
        wait_until(lambda: weight(recorder.folded("--comm=busy"), ";main;"), "it has its table")
        recorder.settle()
        before = recorder.folded("--comm=busy")
        start_compiler(recorder, "late", busy=False)
        wait_until(lambda: files(recorder)["evicted"] >= 2, "the others have given way")
        stacks_of_next(recorder, 1, "--comm=busy")
        stacks = recorder.folded("--comm=busy")
        assert whole_share({s: n - before.get(s, 0) for s, n in stacks.items()}) >= 0.95
        assert files(recorder)["table_memory_bytes"] <= 3 * MIB


@pytest.mark.unsanitized
def test_python_is_recognised_after_many_other_builds():
    with Recorder(window="1s") as recorder:
        fake = recorder.folder / "fake"
        subprocess.run(["cc", "-o", fake, "-xc", "-"], input=FAKE_PYTHON, text=True, check=True)
        for n in range(70):
            versions = (struct.pack("Q", 0x030900F0 | micro << 8) for micro in (0xFE, n))
            other = copy_program(fake, recorder.folder / f"fake{n}")
            other.write_bytes(other.read_bytes().replace(*versions))
            recorder.cgroup.start([other])
        wait_until(lambda: len(recorder.status()["runtimes"]["builds"]) == 70, "all are known")

        script = "def spinning():\n    while True: pass\nspinning()"
        python = recorder.cgroup.start(["/usr/bin/python3", "-c", script])
        wait_until(lambda: weight(recorder.folded(f"--pid={python.pid}"), ";spinning"), "frames")

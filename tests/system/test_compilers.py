"""The daemon records stock programs, whichever supported clang compiled its BPF programs."""

import os
import subprocess

import pytest
from compilers import COMPILERS, daemon_build, daemon_path
from paths import LOOKBACKD, ROOT
from recorder import EMULATED, HZ, SAMPLE_US, Recorder
from weights import sampling_error, weight, whole_share

pytestmark = pytest.mark.slow

XZ = "head -c {} /usr/bin/python3 | xz >/dev/null"
PYTHON = "import json\ndef encode():\n for i in range(100000): json.dumps({'a': [i] * 9})\nencode()"
GCC = f"gcc -O2 -D_GNU_SOURCE -I{ROOT}/daemon/lib -c {ROOT}/daemon/lib/base/table.c -o /dev/null"

# In a guest, all the other tests run the ordinary build.
TESTED = [compiler for compiler in COMPILERS if not EMULATED or daemon_path(compiler) != LOOKBACKD]


@pytest.fixture(scope="module", params=TESTED)
def recorder(request):
    unstarted = Recorder(window="2s", frequency=HZ)
    # A guest is given what the host has built.
    unstarted.program = [(daemon_path if EMULATED else daemon_build)(request.param)]
    with unstarted as started:
        yield started


def record(recorder, script, names, *words):
    """The stacks of a later run of a script, whose files are known, and its CPU time."""
    recorder.introduce(["sh", "-c", script])
    before = recorder.folded("--comm", names, *words)
    _, status, usage = os.wait4(recorder.cgroup.start(["sh", "-c", script]).pid, 0)
    assert status == 0
    stacks = recorder.folded("--comm", names, *words)
    later = {stack: value - before.get(stack, 0) for stack, value in stacks.items()}
    return later, (usage.ru_utime + usage.ru_stime) * 1e6


@pytest.mark.in_guests
def test_the_programs_load_for_a_cgroup_too(recorder):
    command = [*recorder.command, f"--cgroup={recorder.cgroup.path}", "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "verified and loaded" in result.stdout, result.stdout


@pytest.mark.in_guests
def test_a_stock_programs_work_and_waits_are_recorded(recorder):
    running, _ = record(recorder, XZ.format(200_000), "xz")
    assert weight(running, ";lzma_code;") > 0.5 * weight(running), running
    assert whole_share(running) >= 0.9, running

    waiting, _ = record(recorder, "sleep 0.5 | cat", "cat", "--kind", "offcpu")
    assert weight(waiting, r";__libc_start_main;.*read.*;\w*pipe_read_\[k\];") > 0.25e6, waiting


@pytest.mark.parametrize(
    "script, names, frame",
    [
        (XZ.format(1_000_000), "sh,head,xz", ";lzma_code;"),
        (f'/usr/bin/python3 -c "{PYTHON}"', "sh,python3", r";encode\b.*;dumps\b"),
        (f"for i in $(seq 3); do {GCC}; done", "sh,gcc,cc1,as", ";toplev::main"),
    ],
    ids=["xz", "python3", "gcc"],
)
def test_stock_programs_have_their_cpu_time_and_whole_stacks(recorder, script, names, frame):
    stacks, true_us = record(recorder, script, names)
    assert weight(stacks) == pytest.approx(true_us, abs=sampling_error(true_us, SAMPLE_US))
    assert whole_share(stacks) >= 0.97, stacks
    assert weight(stacks, frame) > 0.5 * weight(stacks), stacks

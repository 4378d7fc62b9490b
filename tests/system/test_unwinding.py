"""Stacks reach their root from code that is awkward to unwind, however it was built."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from binaries import compile_to
from paths import PROGRAMS
from recorder import HZ, SAMPLE_US, Recorder, wait_until
from weights import weight, whole_share

RUN_MS = 120

GLIBC = ["-DHAS_LOADER", "-pthread"]
BUILDS = {
    "dynamic": ("gcc", GLIBC),
    "static": ("gcc", ["-static"]),
    "musl": ("musl-gcc", []),
    "static musl": ("musl-gcc", ["-static"]),
    "clang and lld": ("clang", [*GLIBC, "-fuse-ld=lld"]),
    "mold, not PIE": ("gcc", [*GLIBC, "-fuse-ld=mold", "-no-pie"]),
    "debug_frame alone": ("gcc", [*GLIBC, "-fno-asynchronous-unwind-tables"]),
    "branch protection": ("gcc", [*GLIBC, "-fcf-protection", "-Wl,-z,ibtplt"]),
}

# What must follow each situation's own function in some of its stacks.
INSIDE = {
    "in_plt": ";fileno",
    "in_vdso": r";[^;]*clock_gettime;[^;]*(vdso|clock_gettime)",
    "in_prologue": ";saves_registers",
    "in_system_call": r";syscall;.*do_syscall_64_\[k\]",
    "in_page_fault": r";asm_exc_page_fault_\[k\]",
    "in_handler": ";.*;on_signal;leaf",
    "on_other_stack": ";.*;on_signal;leaf",
    "in_trampoline": r";.*sys_rt_sigreturn_\[k\]",
    "in_realigned": ";realigns;leaf",
    "in_mixed": ";has_no_rows;between;has_no_rows;leaf",
    "in_depth": "(;descend){300};leaf",
    "in_loader": r";dlopen;.*\[ld-linux",
}
SLEEPING = "in_handler", "on_other_stack", "in_realigned", "in_mixed", "in_depth"


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, marks=[] if n == "dynamic" else pytest.mark.slow) for n in BUILDS],
)
def program(request, recorder, tmp_path_factory):
    compiler, flags = BUILDS[request.param]
    path = tmp_path_factory.mktemp("situations") / "situations"
    compile_to(path, "situations.c", "-fomit-frame-pointer", *flags, compiler=compiler)
    recorder.introduce([path, "run", "15"])
    return path, [name for name in INSIDE if name != "in_loader" or GLIBC[0] in flags]


def record(recorder, command, **options):
    process = recorder.cgroup.start(command, **options)
    assert process.wait() == 0
    return recorder.folded(f"--pid={process.pid}")


def named(stacks, situation):
    return {stack: value for stack, value in stacks.items() if stack.startswith(f"{situation};")}


def assert_leaf_end_is_kept(stacks):
    kept = weight(stacks, r"^[^;]*;\[truncated\](;descend){256,};leaf")
    assert kept and weight(stacks, ";leaf") == kept


def test_running_stacks_are_whole(recorder, program):
    path, situations = program
    stacks = record(recorder, [path, "run", str(RUN_MS)])
    for situation in situations:
        own = named(stacks, situation)
        assert weight(own, f";main;enter;{situation}{INSIDE[situation]}"), own
        # A sample can fall on a page that the kernel is moving, which cannot be read.
        assert weight(own) - weight(own, r"^\w+;_start\w*;.*;main;enter") < 1.5 * SAMPLE_US, own
    assert_leaf_end_is_kept(named(stacks, "past_limit"))


def test_sleeping_stacks_are_whole(recorder, program):
    process = recorder.cgroup.start([program[0], "wait"], stdout=subprocess.PIPE)
    process.stdout.readline()
    threads = list(Path(f"/proc/{process.pid}/task").iterdir())
    wait_until(lambda: all("pause" in (t / "wchan").read_text() for t in threads), "they sleep")

    def asleep(situation):
        stacks = recorder.folded("--kind=offcpu", f"--pid={process.pid}", f"--thread={situation}")
        return {stack: value for stack, value in stacks.items() if "sys_pause" in stack}

    wait_until(lambda: asleep("past_limit"), "a sweep has found them")
    for situation in SLEEPING:
        own = asleep(situation)
        assert weight(own, f";enter;{situation}{INSIDE[situation]};[^;]*pause") == weight(own) > 0
        assert whole_share(own) == 1, own
    assert_leaf_end_is_kept(asleep("past_limit"))
    process.kill()


def test_lazy_binding_is_walked_through(recorder, tmp_path):
    path = compile_to(tmp_path / "situations", "situations.c", "-Wl,-z,lazy")
    recorder.introduce([path, "run", "5"])
    stacks = record(recorder, [path, "run", "30"], env=os.environ | {"LD_BIND_NOT": "1"})
    assert weight(stacks, r";main;enter;in_plt(;\[ld-linux[^;]*\]){2}")
    assert whole_share(named(stacks, "in_plt")) >= 0.9


def test_openssls_assembly_is_walked_through(recorder):
    """It finds its caller through saved copies of the stack pointer."""
    speed = ["openssl", "speed", "-seconds", "1", "-bytes", "8192"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    record(recorder, [*speed, "md5"], **quiet)
    recorder.settle()
    stacks = record(recorder, [*speed, "sha512", "rsa2048"], **quiet)
    assert weight(stacks, ";SHA512_Update;") and weight(stacks, ";BN_mod_exp_mont_consttime")
    assert whole_share(stacks) >= 0.99, stacks


def test_when_table_space_runs_out_the_least_used_file_gives_way():
    with Recorder(window="1s", frequency=HZ, unwind_size="700K") as recorder:
        busy = recorder.cgroup.start([PROGRAMS / "shares", "600000"])
        passing = [["/usr/bin/python3", "-c", "sum(range(9**7))"], ["perl", "-e", "1 for 1..9e6"]]
        passing += [["openssl", "speed", "-seconds", "1", "-bytes", "16", "md5"]]
        wait_until(lambda: weight(recorder.folded(), "^shares;_start;"), "its files are known")
        before = recorder.folded(f"--pid={busy.pid}")
        for command in passing:
            recorder.cgroup.run(command, stderr=subprocess.DEVNULL)
            recorder.settle()
        assert recorder.status()["files"]["evicted"]
        assert re.search("gave way.*unwind-size", recorder.query("status"), re.DOTALL)
        stacks = recorder.folded(f"--pid={busy.pid}")
        # Its tables may have to move, for which a busy machine can take some milliseconds.
        assert whole_share({s: n - before.get(s, 0) for s, n in stacks.items()}) >= 0.9


def test_on_a_kernel_whose_mappings_cannot_be_read_leaves_are_still_named():
    recorder = Recorder(window="1s", frequency=HZ)
    recorder.program = ["env", "LOOKBACK_DISTRUST_MAPPINGS=1", *recorder.program]
    with recorder:
        stacks = record(recorder, [PROGRAMS / "shares", "500"])
        assert weight(stacks, r"^shares;\[truncated\];main;relocate"), stacks
        assert not weight(stacks, r";__libc_start_main;.*;main\b")
        assert "first file" in recorder.query("status")

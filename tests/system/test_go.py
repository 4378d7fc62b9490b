"""Stripped Go programs under the real daemon, built by Debian's Go and by a current one."""

import re

import pytest
from binaries import compile_to, tool
from conda import conda_program
from recorder import Recorder
from weights import THREAD_ROOT, weight, whole_share

STRIPPED = "-ldflags=-s -w"
VISIT = r"^goroutines;runtime\.goexit;main\.main\.\w+;main\.visit;"
# Where a goroutine starts, and where the runtime starts a thread or moves to the thread's stack.
ROOT = r"runtime\.(goexit|mstart|mcall|morestack|clone|rt0_go)|gogo|_rt0_amd64\w*"

# What the callers of each must be.
PLACES = {
    r"main\.compute": VISIT + r"main\.compute",
    r"main\.callKernel;.*_\[k\]": VISIT + r"main\.callKernel;",
    r"time\.now;.*(clock_gettime|vdso)": r";main\.readClock;(.*;)?time\.(runtimeN|N)ow;",
    r"main\.allocate;runtime\.newobject": VISIT + r"main\.allocate;",
    r"main\.descend": r"^goroutines;runtime\.goexit;main\.growStack\.func1;main\.descend",
}


@pytest.fixture(scope="module")
def recorder():
    with Recorder(window="1s", frequency=997) as recorder:
        yield recorder


@pytest.fixture(
    scope="module",
    params=["debian", pytest.param("current", marks=[pytest.mark.slow, pytest.mark.may_skip])],
)
def go(request):
    if request.param == "debian":
        return "/usr/bin/go"
    current = conda_program("go-nocgo=1.26", "go")
    return str(current or pytest.skip("a current Go comes from conda-forge, with micromamba"))


def record(recorder, program):
    """The stacks on and off the CPU of a run whose files are known."""
    recorder.introduce([program, "30"])
    process = recorder.cgroup.start([program, "250"])
    assert process.wait() == 0
    selection = f"--pid={process.pid}", f"--comm={program.name}"
    return recorder.folded(*selection), recorder.folded(*selection, "--kind=offcpu")


@pytest.fixture(
    scope="module",
    params=["exe", pytest.param("pie", marks=pytest.mark.slow)],
)
def goroutines(request, recorder, go, tmp_path_factory):
    path = tmp_path_factory.mktemp("go") / "goroutines"
    flags = STRIPPED, f"-buildmode={request.param}"
    compile_to(path, "goroutines.go", *flags, compiler=go)
    assert ".symtab" not in tool("readelf", "--sections", path)
    return record(recorder, path)


def assert_always_under(stacks, place, callers):
    there = {stack: value for stack, value in stacks.items() if re.search(f";{place}", stack)}
    assert weight(there, callers) == weight(there) > 0, (place, there)


def test_goroutines_have_their_callers_in_go_the_kernel_and_the_vdso(goroutines):
    for place, callers in PLACES.items():
        assert_always_under(goroutines[0], place, callers)


def test_goroutine_blocked_in_a_system_call_has_its_callers(goroutines):
    callers = VISIT + r"main\.block;syscall\.Nanosleep;"
    assert_always_under(goroutines[1], r".*Syscall6;.*nanosleep_\[k\]", callers)


def test_every_stack_is_named_and_reaches_a_root_of_the_runtime(goroutines):
    for stacks in goroutines:
        in_go = {stack: value for stack, value in stacks.items() if re.search(r";\w+\.\w", stack)}
        assert not weight(stacks, r"\[goroutines\+0x"), stacks
        assert weight(in_go, f"^goroutines;({ROOT})(;|$)") >= 0.99 * weight(in_go) > 0, stacks
        assert whole_share(stacks) >= 0.99, stacks


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [[], [STRIPPED], [STRIPPED, "-buildmode=pie"]], ids=["symbols", "stripped", "pie"]
)
def test_stacks_go_through_c_and_back(recorder, go, tmp_path, flags):
    stacks, waits = record(recorder, compile_to(tmp_path / "cgo", "cgo.go", *flags, compiler=go))
    # Stripping takes the names of C's static functions.
    enter, spin, call_back, thread = (
        r"\[cgo\+0x\w+\]" if flags else name
        for name in ("enter_c", "spin_in_c", "call_back", "c_thread")
    )
    into_c = r"^cgo;runtime\.goexit;runtime\.main;main\.main;main\._Cfunc_enter_c;"
    into_c += rf"(runtime\.cgocall;)?runtime\.asmcgocall;[^;]+;{enter};"
    back = rf"{call_back};[^;]+;[^;]+;runtime\.cgocallback;.*_calledBack;main\.compute"
    from_go, from_thread = into_c + back, rf"^cgo{THREAD_ROOT};{thread};{back}"

    assert weight(stacks, f"{into_c}{spin}$") > 0, stacks
    assert weight(stacks, from_go) > 0 and weight(stacks, from_thread) > 0, stacks
    assert_always_under(stacks, r"main\.compute", f"{from_go}|{from_thread}")
    assert weight(waits, f"{into_c}.*futex") > 0, waits

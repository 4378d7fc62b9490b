"""Assembly and fibers have their true callers, or are marked as lacking them."""

import os
import re
import subprocess

import pytest
from binaries import compile_to, symbols, tool
from recorder import Recorder, wait_until
from weights import weight

PYTHON = "/usr/bin/python3"
FOLLOWED = "kept_in_rbx kept_in_r15 spilled spilled_at_rbp saved_inside calls_out framed".split()
FOLLOWED += ["misdescribed"]


@pytest.fixture(scope="module")
def recorder():
    with Recorder(window="1s", frequency=997) as started:
        yield started


def record(recorder, command, **options):
    process = recorder.cgroup.start(command, **options)
    assert process.wait() == 0
    return recorder.folded(f"--pid={process.pid}")


def assert_always(stacks, place, pattern):
    """But for a sample that falls on a page that the kernel is moving, which cannot be read."""
    there = {stack: value for stack, value in stacks.items() if re.search(place, stack)}
    assert weight(there, pattern) >= 0.97 * weight(there) > 0, (place, stacks)


# Assembly


@pytest.fixture(scope="module")
def shapes(recorder, tmp_path_factory):
    path = tmp_path_factory.mktemp("assembly") / "assembly"
    compile_to(path, "assembly.c", "-g0", "-fno-omit-frame-pointer")
    recorder.introduce([path, "5"])
    return record(recorder, [path, "80"])


@pytest.mark.parametrize("shape", FOLLOWED)
def test_assembly_has_all_its_callers(shapes, shape):
    assert_always(shapes, rf";{shape}\b", rf"^\w+;_start;.*;main;outer;inner;{shape}\b")


@pytest.mark.parametrize("shape", ["hides_rsp", "undecodable"])
def test_no_caller_is_guessed_for_assembly_that_cannot_be_followed(shapes, shape):
    assert_always(shapes, rf";{shape}\b", rf"^\w+;\[truncated\];{shape}\b")


def test_a_caller_that_the_frame_pointer_may_skip_is_marked(shapes):
    assert_always(shapes, ";framed_later", r";main;outer;\[unknown\];framed_later")


PRODUCT = """
import sys, time, numpy
def multiply(matrix, seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        matrix @ matrix
for kind in "float32", "float64":
    multiply(numpy.ones((500, 500), kind), float(sys.argv[1]))
"""


@pytest.mark.unsanitized
@pytest.mark.parametrize("core", ["Haswell", "Sandybridge", "Core2"])
def test_numpys_product_on_openblas_is_whole(recorder, core):
    """Each of these has a kernel that realigns its stack."""
    environment = os.environ | {"OPENBLAS_CORETYPE": core, "OPENBLAS_NUM_THREADS": "1"}
    recorder.introduce([PYTHON, "-c", PRODUCT, "0.05"], env=environment)
    stacks = record(recorder, [PYTHON, "-c", PRODUCT, "0.3"], env=environment)
    for letter in "sd":
        kernel = f";{letter}gemm_kernel_{core.upper()}"
        callers = rf"^python3;_start;.*;multiply \(<string>\)_\[j\];.*;cblas_{letter}gemm;\w+"
        assert_always(stacks, kernel, callers + kernel)


SPIN = """
import ctypes, sys
def spin(library):
    print(flush=True)
    library.hides_rsp(ctypes.c_long(1 << 50))
spin(ctypes.CDLL(sys.argv[1]))
"""


@pytest.mark.parametrize("python", ["executable", "library"])
def test_python_frames_are_kept_though_no_walk_reaches_the_interpreter(tmp_path, python):
    """The process is in the assembly from before the daemon starts."""
    library = compile_to(tmp_path / "assembly.so", "assembly.c", "-shared", "-fPIC")
    program = PYTHON
    if python == "library":
        program = tmp_path / "python3"
        source = "int Py_BytesMain(); int main(int n, char **w) { return Py_BytesMain(n, w); }"
        tool("cc", "-xc", "-", "-l:libpython3.11.so.1.0", "-o", program, stdin=source)
    recorder = Recorder(window="1s")
    process = recorder.cgroup.start([program, "-c", SPIN, library], stdout=subprocess.PIPE)
    process.stdout.readline()
    with recorder:
        frames = r"<module> \(<string>\)_\[j\];spin \(<string>\)_\[j\];\[unknown\];hides_rsp"
        kept = rf"^python3;\[truncated\];{frames}"
        wait_until(lambda: weight(recorder.folded(), kept), "it has Python frames")
        before = recorder.folded()

        def gained():
            return {stack: n - before.get(stack, 0) for stack, n in recorder.folded().items()}

        wait_until(lambda: weight(gained()) > 300_000, "it has more samples")
        assert_always(gained(), "^python3;", kept)


# Fibers

FIBERS = {
    "ucontext": ([], r"\[libc\.so\.6\+0x\w+\];"),
    "static ucontext": (["-static"], "__start_context;"),
    "boost": (["-DHAS_BOOST", "-l:libboost_context.so.1.74.0"], "make_fcontext;"),
    "trampoline": ([], "trampoline;"),
    "guard": ([], "guard;"),
    "null": ([], ""),
}


def record_fiber(recorder, path, kind):
    recorder.introduce([path, kind, "10"])
    return record(recorder, [path, kind, "100"])


@pytest.mark.parametrize("fiber", FIBERS)
def test_a_fibers_entry_is_a_root(recorder, tmp_path, fiber):
    flags, root = FIBERS[fiber]
    path, kind = compile_to(tmp_path / "fibers", "fibers.c", "-g0", *flags), fiber.split()[-1]
    assert_always(record_fiber(recorder, path, kind), ";crunch", f"^fibers;{root}body;crunch")
    crunch = symbols(path)["crunch"].start
    tool("strip", path)
    stacks = record_fiber(recorder, path, kind)
    assert_always(stacks, rf";\[fibers\+{crunch:#x}\]", r"^fibers;(?!\[truncated)")


def test_a_stack_that_ends_in_garbage_is_no_fiber(recorder, tmp_path):
    stacks = record_fiber(recorder, compile_to(tmp_path / "fibers", "fibers.c"), "garbage")
    assert_always(stacks, ";crunch", r"^fibers;\[truncated\];body;crunch")

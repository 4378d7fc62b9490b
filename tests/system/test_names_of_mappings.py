"""Code has its file's names and path, also where its mapping does not lead straight to the file."""

import json
import subprocess
import sys

import pytest
from binaries import compile_to
from paths import PROGRAMS
from recorder import wait_until
from weights import weight

# Copies a program to an overlay in a mount namespace of its own, and runs it there.
ON_OVERLAY = """mount -t tmpfs none "$0" && cd "$0" && mkdir -p lower/bin empty merged &&
    cp "$1" lower/bin/program && mount -t overlay overlay -o lowerdir=empty:lower merged &&
    shift && exec merged/bin/program "$@"
"""


def on_overlay(folder, command):
    folder.mkdir()
    return ["unshare", "--mount", "sh", "-c", ON_OVERLAY, folder, *command]


def assert_gets_stack(recorder, command, pattern):
    """Gives the options that select the process. It must run until it is ended."""
    process = recorder.cgroup.start(command, stdout=subprocess.DEVNULL)
    selection = f"--pid={process.pid}"

    def has_stack():
        assert process.poll() is None
        return weight(recorder.folded(selection), pattern)

    wait_until(has_stack, f"it has the stack {pattern}")
    process.kill()
    process.wait()
    return selection


def modules_of(recorder, selection, function):
    report = json.loads(recorder.query("report", "--last=1h", "--json", selection))
    return {row["module"] for row in report["functions"] if row["function"] == function}


@pytest.mark.in_guests
def test_a_program_on_overlayfs_has_the_path_that_the_process_sees(recorder, tmp_path):
    command = on_overlay(tmp_path / "layers", [PROGRAMS / "shares", "600000"])
    selection = assert_gets_stack(recorder, command, ";main;compile;parse")
    assert modules_of(recorder, selection, "parse") == {f"{tmp_path}/layers/merged/bin/program"}


MOVED = {
    "pie": ([], "private"),
    "fixed": (["-no-pie"], "private"),
    "lld": (["-fuse-ld=lld"], "private"),
    "shared": ([], "shared"),
    "overlay": ([], "private"),
}


@pytest.mark.parametrize("case", MOVED)
def test_text_that_was_moved_belongs_to_its_executable(recorder, tmp_path, case):
    flags, memory = MOVED[case]
    command = [compile_to(tmp_path / "moved", "moved.c", "-g0", *flags), memory, "600000"]
    if case == "overlay":
        command = on_overlay(tmp_path / "layers", command)
    selection = assert_gets_stack(recorder, command, r"^\w+;_start;.*;main;outer;inner$")
    assert not weight(recorder.folded(selection), r"_\[j\]")


FROM_MEMFD = """
import ctypes, os, sys
fd = os.memfd_create("code")
os.write(fd, open(sys.argv[1], "rb").read())
os.unlink(sys.argv[1])
if sys.argv[2] == "program":
    os.execve(fd, ["assembly", "600000"], {})
ctypes.CDLL(f"/proc/self/fd/{fd}").kept_in_rbx(ctypes.c_long(1 << 50))
"""


@pytest.mark.parametrize("kind", ["program", "library"])
def test_elf_in_a_memfd_has_its_own_names_and_table(recorder, tmp_path, kind):
    flags = ["-shared", "-fPIC"] if kind == "library" else []
    path = compile_to(tmp_path / "assembly", "assembly.c", *flags)
    caller = "main;outer;inner" if kind == "program" else "ffi_call;.*"
    command = [sys.executable, "-c", FROM_MEMFD, path, kind]
    assert_gets_stack(recorder, command, rf"^\w+;_start;.*;{caller};kept_in_rbx")

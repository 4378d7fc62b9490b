"""Java, Node and other JIT code, named from perf maps."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from interpreters import SOURCES, assert_share, frames, gained, start, tell
from paths import PROGRAMS
from weights import THREAD_ROOT, weight, whole_share
from witness import await_windows

NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
NOBODY = 65534


@pytest.fixture
def serve(recorder, tmp_path):
    """Starts a program, and gives it once it has printed a line and its files are known."""
    with contextlib.ExitStack() as cleanup:

        def started(*command):
            process = start(recorder, command, cwd=tmp_path)
            process.map = Path(f"/tmp/perf-{process.pid}.map")
            cleanup.callback(process.map.unlink, missing_ok=True)
            cleanup.callback(process.kill)
            process.first_line = process.stdout.readline()
            recorder.settle()
            return process

        yield started


def work(recorder, process, line):
    return gained(recorder, lambda: tell(process, line), f"--pid={process.pid}")


def hints(recorder, process):
    return recorder.ask("folded", "--last=1h", f"--pid={process.pid}").stderr


def only(stacks, pattern):
    return {stack: value for stack, value in stacks.items() if re.search(pattern, stack)}


# Java


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    javac = ["javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, SOURCES / "Service.java"]
    subprocess.run(javac, check=True)
    no_inlining = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Service::*"]
    return ["java", "-Xbatch", *no_inlining, "-cp", classes]


@pytest.mark.slow
def test_java_methods_are_named_once_the_hint_is_followed(recorder, serve, java):
    process = serve(*java, "-XX:+PreserveFramePointer", "Service", "hunter2")
    tell(process, 0.3)
    advice = hints(recorder, process)
    assert "PreserveFramePointer" not in advice
    command = re.search(f'"(jcmd {process.pid} Compiler.perfmap)"', advice)[1]
    subprocess.run(command.split(), check=True, capture_output=True)
    await_windows(recorder)

    stacks = work(recorder, process, 1.5)
    assert whole_share(stacks) >= 0.95, stacks
    for method, share in ("heavy", 3 / 4), ("light", 1 / 4):
        assert_share(stacks, rf"{THREAD_ROOT};.*;JavaCalls::.*;Service\.{method}_\[j\]", share)
    assert recorder.folded("--comm=Service") and not recorder.folded("--comm=hunter2")
    assert "jcmd" not in recorder.ask("folded", "--last=1s", f"--pid={process.pid}").stderr


@pytest.mark.slow
def test_java_without_flags_has_right_native_frames_and_a_hint(recorder, serve, java):
    process = serve(*java, "Service")
    tell(process, 0.3)
    advice = hints(recorder, process)
    assert f"jcmd {process.pid} Compiler.perfmap" in advice
    assert "-XX:+PreserveFramePointer" in advice
    waits = recorder.folded("--kind=offcpu", f"--pid={process.pid}", "--thread=VM Thread")
    assert weight(waits, f"{THREAD_ROOT};.*;VMThread::run;"), waits
    assert not process.map.exists()


# Node


def test_node_functions_have_their_shares(recorder, serve):
    process = serve("node", *NODE_FLAGS, "--no-turbo-inlining", SOURCES / "service.js")
    stacks = work(recorder, process, 1)
    assert whole_share(stacks) >= 0.95, stacks
    for function, share in ("heavy", 3 / 4), ("light", 1 / 4):
        path = ";uv_run;.*;" + frames("serve", function, file="service.js")
        assert_share(only(stacks, ";uv_run;"), path, share)
    assert "--perf-basic-prof" not in hints(recorder, process)
    assert recorder.folded("--comm=service.js")


def test_node_without_flags_has_whole_stacks_and_a_hint(recorder, serve):
    process = serve("node", SOURCES / "service.js")
    stacks = work(recorder, process, 0.4)
    assert whole_share(stacks) >= 0.95, stacks
    assert weight(stacks, r";node::Start;.*;uv_run;.*;\[unknown\]") > weight(stacks) / 2, stacks
    assert re.search(r"node \S*service.js: .*--perf-basic-prof", hints(recorder, process))


def test_node_on_huge_pages_has_its_own_names(recorder, serve):
    process = serve("node", "--use-largepages=on", SOURCES / "service.js")
    stacks = work(recorder, process, 0.4)
    assert whole_share(stacks) >= 0.95, stacks
    called = r";node::Start;.*;uv_run;.*;v8::Function::Call;.*;Builtins_JSEntry;"
    assert weight(stacks, called) > weight(stacks) / 2, stacks


@pytest.mark.parametrize("contained", [False, True], ids=["host", "container"])
def test_a_map_is_read_as_it_grows_and_after_exit(recorder, serve, contained):
    # The checkout may lie in the /tmp that is hidden.
    script = 'exec 3<"$0" && mount -t tmpfs none /tmp && cd /tmp && cat <&3 >service.js; exec "$@"'
    unshare = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, SOURCES / "service.js"]
    node = ["node", *NODE_FLAGS, "--no-turbo-inlining"]
    command = [*unshare, *node, "service.js"] if contained else [*node, SOURCES / "service.js"]
    process = serve(*command)
    stacks = gained(recorder, lambda: process.communicate("late\n"), "--comm=service.js")
    assert weight(stacks, r";serve \(service\.js\)_\[j\];late ") > weight(stacks) / 2, stacks


# Any JIT compiler, and the files that it may leave


def named_by(recorder, serve, write, memory=""):
    """What generated code is called after write(path, address) has made a map for it."""
    process = serve(PROGRAMS / "generator", memory)
    write(process.map, int(process.first_line, 16))
    process.communicate("200\n")
    stacks = recorder.folded(f"--pid={process.pid}")
    return re.search(r";main;([^;]*)", max(stacks, key=stacks.get))[1]


def write_map(path, address):
    path.write_text(f"{address:x} 40 generated\n")


@pytest.mark.parametrize(
    "memory",
    ["shared", "zero", "shared zero", "memfd", "private memfd", "read-only shm", "sysv", "file"],
)
def test_code_in_memory_that_has_a_file_is_named(recorder, serve, memory):
    assert named_by(recorder, serve, write_map, memory) == "generated_[j]"


def test_the_newest_whole_line_wins_and_stays_text(recorder, serve):
    def write(path, address):
        lines = f"{address:x} 1000 old\r\nnoise\n{address:#x} 0x40 new;\x1b[0m\r\n{address:x} 40 ha"
        path.write_text(lines)

    assert named_by(recorder, serve, write) == "new:?[0m_[j]"


def make_fifo(path, address):
    os.mkfifo(path)


def make_link(path, address, link=Path.symlink_to):
    write_map(path.with_suffix(".target"), address)
    link(path, path.with_suffix(".target"))


def make_hard_link(path, address):
    make_link(path, address, Path.hardlink_to)


def give_away(path, address):
    write_map(path.with_suffix(".target"), address)
    os.chown(path.with_suffix(".target"), NOBODY, NOBODY)
    path.with_suffix(".target").rename(path)


def leave_from_an_earlier_process(path, address):
    write_map(path.with_suffix(".target"), address)
    os.utime(path.with_suffix(".target"), (1e9, 1e9))
    path.with_suffix(".target").rename(path)


@pytest.mark.parametrize(
    "make", [make_fifo, make_link, make_hard_link, give_away, leave_from_an_earlier_process]
)
def test_a_map_that_is_not_the_processs_own_is_left_alone(recorder, serve, make, request):
    def write(path, address):
        request.addfinalizer(lambda: path.with_suffix(".target").unlink(missing_ok=True))
        make(path, address)

    assert named_by(recorder, serve, write) == "[unknown]_[j]"
    assert not recorder.status()["runtimes"]["failed_reads"]

"""JIT code that no walker knows, named from perf maps."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from interpreters import gained, required, warm_up, work
from managed import SOURCES, java_service, node_command
from paths import PROGRAMS
from weights import THREAD_ROOT, weight
from witness import await_windows

NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
NOBODY = 65534


def hints(recorder, process):
    return recorder.ask("folded", "--last=1h", f"--pid={process.pid}").stderr


def patched(path, symbol, value, copy):
    """Copies an ELF file, with another 32-bit value in one of its constants."""
    listing = subprocess.check_output(["nm", "--dynamic", path], text=True)
    address = int(re.search(rf"^(\w+) \w {symbol}\b", listing, re.MULTILINE)[1], 16)
    headers = subprocess.check_output(["readelf", "--segments", "--wide", path], text=True)
    shutil.copy(path, copy)
    for words in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", headers):
        offset, start, size = (int(word, 16) for word in words)
        if start <= address < start + size:
            with open(copy, "r+b") as file:
                file.seek(address - start + offset)
                file.write(value.to_bytes(4, "little"))
    return copy


# Versions that cannot be walked


@pytest.fixture(scope="module")
def unknown_node(tmp_path_factory):
    """It claims to compress its pointers, as Electron does."""
    node = required(node_command("26"))[0]
    (library,) = node.parents[1].glob("lib/libnode.so.*")
    folder = tmp_path_factory.mktemp("unknown")
    patched(library, "v8dbg_TaggedSize", 4, folder / library.name)
    yield ["env", f"LD_PRELOAD={folder / library.name}", node]
    shutil.rmtree(folder)


@pytest.mark.slow
def test_an_unknown_node_has_whole_stacks_and_says_why_it_has_no_names(
    recorder, serve, unknown_node
):
    process = serve(*unknown_node, SOURCES / "service.js")
    warm_up(recorder, process, "serve 0.2")
    stacks, _ = work(recorder, process, "serve 0.4")
    assert weight(stacks, r";node::Start;.*;uv_run;.*;\[unknown\]") > weight(stacks) / 2, stacks
    assert re.search(
        r"service.js: .*compresses its pointers.*--perf-basic-prof", hints(recorder, process)
    )


@pytest.mark.slow
@pytest.mark.parametrize("contained", [False, True], ids=["host", "container"])
def test_a_map_is_read_as_it_grows_and_after_exit(recorder, serve, unknown_node, contained):
    # The checkout and the copy may lie in the /tmp that is hidden.
    library = unknown_node[1].removeprefix("LD_PRELOAD=")
    script = 'exec 3<"$0" 4<"$1" && shift && mount -t tmpfs none /tmp && cd /tmp'
    script += ' && cat <&3 >service.js; exec "$@"'
    unshare = [
        "unshare",
        "--mount",
        "--pid",
        "--fork",
        "sh",
        "-c",
        script,
        SOURCES / "service.js",
        library,
    ]
    inside = ["env", "LD_PRELOAD=/dev/fd/4", *unknown_node[2:], *NODE_FLAGS, "service.js"]
    command = (
        [*unshare, *inside] if contained else [*unknown_node, *NODE_FLAGS, SOURCES / "service.js"]
    )
    process = serve(*command)
    stacks = gained(recorder, lambda: process.communicate("late 0.3\n"), "--comm=service.js")
    assert (
        weight(stacks, r";serve \(service\.js\)_\[j\];late ") > weight(stacks, ";serve ") / 2
    ), stacks


@pytest.mark.slow
def test_an_unknown_jvm_is_named_once_its_hint_is_followed(recorder, serve, tmp_path):
    """Its tables lack a field, as those of JDK 23 and 26 do."""
    home = Path("/usr/bin/java").resolve().parents[1]
    (tmp_path / "vm").mkdir()
    vm = (home / "lib/server/libjvm.so").read_bytes()
    (tmp_path / "vm/libjvm.so").write_bytes(
        vm.replace(b"\0_orig_pc_offset\0", b"\0_ORIG_pc_offset\0")
    )
    script = f'mount --bind {tmp_path}/vm/libjvm.so {home}/lib/server/libjvm.so && exec "$@"'
    java = java_service(home / "bin/java", "-XX:+PreserveFramePointer", "-Xbatch")
    process = serve("unshare", "--mount", "sh", "-c", script, "sh", *java)
    warm_up(recorder, process, "serve 0.5")
    advice = hints(recorder, process)
    assert "its tables lack nmethod::_orig_pc_offset" in advice
    assert "its tables lack" in recorder.query("status")
    command = re.search(f'"(jcmd {process.pid} Compiler.perfmap)"', advice)[1]
    subprocess.run(command.split(), check=True, capture_output=True)
    await_windows(recorder)

    stacks, _ = work(recorder, process, "serve 0.5")
    assert weight(stacks, rf"{THREAD_ROOT};.*;Service\.heavy_\[j\]") > weight(stacks) / 2, stacks
    assert "jcmd" not in recorder.ask("folded", "--last=1s", f"--pid={process.pid}").stderr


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

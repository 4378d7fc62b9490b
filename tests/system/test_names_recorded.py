"""The daemon names the code that ran, wherever its file and its symbols are."""

import os
import random
import re
import shutil
import struct
import sys
from collections import Counter

import pytest
from binaries import build_id_path, compile_to, split_debug, symbols, tool
from recorder import Recorder, wait_until
from weights import weight
from witness import record_new_program

LAUNCHERS = {"sh", "chroot", "unshare", "mount", os.path.basename(sys.executable)}
NOBODY = 65534
NAMED, NAMELESS = {}, {}


def named(function):
    """A case builds a program at `path`, and returns how to start it if that is not by the path."""
    NAMED[function.__name__] = function


def nameless(function):
    NAMELESS[function.__name__] = function


def stripped(path, *flags, link=True):
    """Returns its debug file, which is beside it if there is a link."""
    debug = path.with_suffix(".debug" if link else ".aside")
    return split_debug(compile_to(path, "abc.c", *flags), debug, link)


def move(file, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    return file.rename(to)


def in_root(path, *flags):
    """A root of its own, in which the program is /bin/NAME. Returns the root and the program."""
    root = path.with_name("root")
    return root, compile_to(root / "bin" / path.name, "abc.c", "-static", *flags)


for linker in "gold", "lld", "mold":
    NAMED[linker] = lambda path, name=linker: compile_to(path, "abc.c", f"-fuse-ld={name}")
for linking in "no-pie", "static", "static-pie":
    NAMED[linking] = lambda path, name=linking: compile_to(path, "abc.c", f"-{name}")


@named
def link_beside(path):
    stripped(path)


@named
def link_in_folder(path):
    move(stripped(path), path.parent / ".debug" / f"{path.name}.debug")


@named
def link_by_crc(path):
    stripped(path, "-Wl,--build-id=none")


@named
def minidebuginfo(path):
    debug = stripped(path, link=False)
    tool("objcopy", "--strip-debug", debug)
    tool("xz", debug)
    tool("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", path)


@named
def debug_inside(path):
    root, program = in_root(path)
    split_debug(program, build_id_path(root / "usr/lib/debug", program), link=False)
    return ["chroot", root, f"/bin/{path.name}"]


@named
def on_overlayfs(path):
    lower, program = in_root(path)
    split_debug(program, build_id_path(lower / "usr/lib/debug", program), link=False)
    merged, empty = path.with_name("merged"), path.with_name("empty")
    merged.mkdir()
    empty.mkdir()
    mount = f"mount -t overlay overlay -o lowerdir={empty}:{lower} {merged}"
    script = f'{mount} && exec chroot {merged} /bin/{path.name} "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh"]


@named
def deleted(path):
    compile_to(path, "abc.c")
    script = "import os, sys; fd = os.open(sys.argv[1], 0); os.unlink(sys.argv[1])\n"
    return [sys.executable, "-c", script + "os.execve(fd, sys.argv[1:], {})", path]


@named
def memfd(path):
    compile_to(path, "abc.c")
    script = "import os, sys; fd = os.memfd_create('jit'); file = open(sys.argv[1], 'rb')\n"
    script += "os.write(fd, file.read()); os.unlink(sys.argv[1]); os.execve(fd, sys.argv[1:], {})"
    return [sys.executable, "-c", script, path]


@nameless
def link_dangles(path):
    stripped(path).unlink()


@nameless
def other_build(path):
    stripped(path)
    shutil.copy(stripped(path.with_name("other"), "-DB=renamed"), path.with_suffix(".debug"))


@nameless
def other_crc(path):
    with open(stripped(path, "-Wl,--build-id=none"), "ab") as debug:
        debug.write(b"more")


@nameless
def debug_is_fifo(path):
    debug = stripped(path)
    debug.unlink()
    os.mkfifo(debug)


@nameless
def debug_of_other(path):
    os.chown(stripped(path), NOBODY, NOBODY)


@nameless
def link_leads_out(path):
    root, program = in_root(path)
    outside = split_debug(program, path.with_name("outside.debug"), link=False)
    absolute = build_id_path(root / "usr/lib/debug", program)
    absolute.parent.mkdir(parents=True)
    absolute.symlink_to(outside)
    program.with_name(outside.name).symlink_to(f"../../{outside.name}")
    tool("objcopy", f"--add-gnu-debuglink={outside}", program)
    return ["chroot", root, f"/bin/{path.name}"]


@nameless
def lying_sizes(path):
    """The kernel reads no section header, so it runs all the same."""
    content = bytearray(compile_to(path, "abc.c").read_bytes())
    (first,), (count,) = struct.unpack_from("<Q", content, 40), struct.unpack_from(
        "<H", content, 60
    )
    for number in range(count):
        struct.pack_into("<Q", content, first + 64 * number + 32, 2**62)
    path.write_bytes(content)


@nameless
def cut_short(path):
    content = compile_to(path, "abc.c").read_bytes()
    path.write_bytes(content[:-1000])


@pytest.fixture(scope="module")
def recorder():
    with Recorder(window="1s", frequency=499) as recorder:
        yield recorder


def record(recorder, command):
    """Runs it until its file has been read and B has had a turn. Counts its last user frames."""
    process = recorder.cgroup.start([*command, "1000"])
    leaves = Counter()

    def is_enough():
        assert process.poll() in (None, 0)
        is_read = not recorder.status()["files"]["pending"]
        leaves.clear()
        for stack, count in recorder.folded(f"--pid={process.pid}", "--count=samples").items():
            name, *frames = [frame for frame in stack.split(";") if not frame.endswith("_[k]")]
            if frames and name not in LAUNCHERS:
                leaves[frames[-1]] += count
        return is_read and leaves.total() > 50

    wait_until(is_enough, "it has been sampled")
    process.kill()
    process.wait()
    return leaves


def run_case(recorder, case, path):
    command = case(path)
    return record(recorder, command if isinstance(command, list) else [path])


def share(leaves, wanted):
    return (
        sum(count for name, count in leaves.items() if re.fullmatch(wanted, name)) / leaves.total()
    )


@pytest.mark.parametrize("case", NAMED)
def test_is_named(recorder, tmp_path, case):
    leaves = run_case(recorder, NAMED[case], tmp_path / "abc")
    assert leaves["A"] and leaves["B"] and share(leaves, "[ABC]") > 0.8, leaves


@pytest.mark.parametrize("case", NAMELESS)
def test_is_nameless(recorder, tmp_path, case):
    leaves = run_case(recorder, NAMELESS[case], tmp_path / "abc")
    assert share(leaves, r"\[abc\+0x\w+\]") > 0.8, leaves


def test_nameless_function_is_called_after_its_start(recorder, tmp_path):
    functions = symbols(stripped(tmp_path / "abc", link=False))
    leaves = record(recorder, [tmp_path / "abc"])
    starts = "|".join(f"{functions[name].start:x}" for name in "ABC")
    assert share(leaves, rf"\[abc\+0x({starts})\]") > 0.8, leaves


@pytest.mark.parametrize(
    "replace", [shutil.copyfile, os.rename], ids=["same_inode", "renamed_over"]
)
def test_each_build_at_a_path_has_its_own_names(recorder, tmp_path, replace):
    path = compile_to(tmp_path / "abc", "abc.c")
    newer = compile_to(tmp_path / "newer", "abc.c", "-DB=D")
    assert path.stat().st_size == newer.stat().st_size
    before = record(recorder, [path])
    replace(newer, path)
    after = record(recorder, [path])
    assert before["B"] and not before["D"] and after["D"] and not after["B"]


def test_two_containers_with_one_path_have_their_own_names(recorder, tmp_path):
    roots = {name: in_root(tmp_path / name / "abc", f"-DB={name}")[0] for name in "DE"}
    for name, root in roots.items():
        leaves = record(recorder, ["chroot", root, "/bin/abc"])
        assert set(leaves) & {"B", "D", "E"} == {name}


def test_cpp_and_rust_are_demangled(recorder, tmp_path):
    names = {
        "_ZN8geometry7PolygonIdLi3EE7longestEd": "geometry::Polygon<double, 3>::longest",
        "_ZN6shapes9perimeter17h0123456789abcdefE": "shapes::perimeter",
        "_RINvCs1234_6shapes7longestAyj3_EB2_": "shapes::longest::<[u64: 3]>",
    }
    flags = [f"-D{function}={symbol}" for function, symbol in zip("ABC", names)]
    process = recorder.cgroup.start([compile_to(tmp_path / "abc", "abc.c", *flags), "300"])
    assert process.wait() == 0
    recorder.settle()
    frames = {
        frame for stack in recorder.folded(f"--pid={process.pid}") for frame in stack.split(";")
    }
    assert frames >= set(names.values())


def test_debug_file_installed_after_the_recording_gives_names_and_inlined_frames(
    recorder, tmp_path
):
    program = tmp_path / "abc"
    debug = stripped(program, link=False)
    record(recorder, [program])
    process = recorder.cgroup.start([program, "300"])
    assert process.wait() == 0
    selection = f"--pid={process.pid}"
    advice = recorder.ask("report", "--last=1d", selection).stderr
    assert f"install the debug symbols of {program}" in advice
    before = recorder.folded(selection)
    assert not weight(before, ";main;")

    move(debug, program.with_suffix(".debug"))
    after = recorder.folded(selection, "--debuginfo")
    assert weight(after) == weight(before) and not weight(after, r"\[abc\+0x")
    assert weight(after, r";main;A;B\b") and weight(after, r";main;C;mix_\[i\];stir_\[i\]")


def damage(content, sections, chance):
    """Noise in what describes the code, which the kernel and the loader do not read."""
    content = bytearray(content)
    offset, size = chance.choice(sections)
    for _ in range(chance.choice([1, 8, 64])):
        content[offset + chance.randrange(size)] = chance.choice([0, 255, chance.randrange(256)])
    return content


def test_damaged_files_cost_only_their_own_names(recorder, tmp_path):
    program = compile_to(tmp_path / "abc", "abc.c", "-g0")
    content = program.read_bytes()
    described = r"\.(?:eh_frame|eh_frame_hdr|symtab|strtab|shstrtab) +\w+ +\w+ (\w+) (\w+)"
    found = re.findall(described, tool("readelf", "--wide", "--sections", program))
    (headers,) = struct.unpack_from("<Q", content, 40)
    sections = [(int(offset, 16), int(size, 16)) for offset, size in found]
    sections.append((headers, len(content) - headers))
    assert len(sections) == 6

    chance, copies = random.Random(1), 40
    for number in range(copies):
        path = tmp_path / f"damaged{number}"
        path.write_bytes(damage(content, sections, chance))
        path.chmod(0o755)
        recorder.cgroup.run([path, "20"])
    recorder.settle()
    stacks = recorder.folded("--comm=damaged*")
    assert len({stack.split(";")[0] for stack in stacks}) == copies
    assert not weight(stacks, r"\[lost\]")
    record_new_program(recorder, "sound")

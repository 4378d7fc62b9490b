"""Names, inlined calls and lines against llvm-symbolizer, which shares no code with us or libdw."""

import os
import random
import re
from pathlib import Path

import pytest
from binaries import build_id_path, compile_to, locate, split_debug, symbolize, symbols, tool

LIBC = Path("/usr/lib/x86_64-linux-gnu/libc.so.6")
GO_BUILD_ID = "-B 0x1234567812345678"
ADDRESSES_MAX = 20_000


def sample_addresses(functions):
    every = sorted({address for code in functions.values() for address in code})
    assert len(every) > 3000
    return sorted(random.Random(1).sample(every, min(len(every), ADDRESSES_MAX)))


def demangle_all(names):
    names = sorted(name for name in set(names) if name.startswith(("_Z", "_R")))
    plain = tool("c++filt", "--no-params", "--no-verbose", stdin="".join(f"{n}\n" for n in names))
    # A profile has no semicolon in a name, and no name that is longer than this.
    plain = [name.replace(";", ":") for name in plain.splitlines()]
    plain = [name if len(name) <= 1021 else name[:1021] + "..." for name in plain]
    return dict(zip(names, plain, strict=True))


def place(frame):
    """Where there is no line LLVM guesses at a file, and it doubles a relative folder."""
    _, file, line = frame
    return line and (os.path.basename(file) if file[0] == "." else os.path.normpath(file), line)


def undecorated(name):
    """Without a version, or what Go's own table leaves out."""
    return re.sub(r"@.*|\.abi0$|\[.*\]", "", name)


def compare(binary, with_symbols):
    """Returns how many addresses are in inlined code."""
    functions = symbols(with_symbols)
    addresses = sample_addresses(functions)
    ours, theirs = locate(binary, addresses), symbolize(binary, addresses)
    plain = demangle_all([*functions, *(name for chain in theirs for name, _, _ in chain)])
    code_of = {}
    for name, code in functions.items():
        code_of.setdefault(undecorated(plain.get(name, name)), []).append(code)

    for address, our, their in zip(addresses, ours, theirs, strict=True):
        assert [*map(place, our)] == [*map(place, their)], hex(address)
        names = [plain.get(name, name.replace(";", ":")) for name, _, _ in their]
        assert [name for name, _, _ in our[:-1]] == names[:-1], hex(address)
        # Of aliases, each may choose another.
        outermost = our[-1][0]
        assert outermost == names[-1] or any(
            address in code for code in code_of[undecorated(outermost)]
        )
    return sum(len(chain) > 1 for chain in ours)


def test_debians_libc(with_system_debug_files):
    assert compare(LIBC, build_id_path(Path("/usr/lib/debug"), LIBC)) > 2000


@pytest.mark.parametrize(
    "source, compiler, flags",
    [
        ("shapes.cc", "g++", "-gdwarf-5"),
        pytest.param("shapes.cc", "g++", "-gdwarf-4 -gz=zlib", marks=pytest.mark.slow),
        pytest.param("shapes.cc", "g++", "-flto -no-pie", marks=pytest.mark.slow),
        pytest.param(
            "shapes.cc",
            "clang++",
            "-fuse-ld=lld -ffunction-sections -Wl,--gc-sections",
            marks=pytest.mark.slow,
        ),
        pytest.param("shapes.rs", "", "-Csymbol-mangling-version=v0", marks=pytest.mark.slow),
    ],
)
def test_compiled_program(tmp_path, source, compiler, flags):
    binary = compile_to(tmp_path / "shapes", source, *flags.split(), compiler=compiler)
    assert compare(binary, split_debug(binary, tmp_path / "shapes.debug")) > 1000


@pytest.mark.slow
def test_go_with_dwarf_and_stripped(tmp_path):
    binary = compile_to(tmp_path / "shapes", "shapes.go", f"-ldflags={GO_BUILD_ID}")
    assert compare(binary, binary) > 1000

    addresses = sample_addresses(symbols(binary))
    answer = tool("go", "tool", "addr2line", binary, stdin="".join(f"{a:x}\n" for a in addresses))
    tool("strip", binary)
    # Go's own table and its DWARF differ by a line here and there, so Go's own tool is the judge.
    ours = [f"{file}:{line}" if line else "" for ((_, file, line),) in locate(binary, addresses)]
    assert ours == ["" if text.endswith(":-1") else text for text in answer.splitlines()[1::2]]

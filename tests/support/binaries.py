"""Builds the programs of tests/programs/symbols in many ways, and reads them with other tools."""

import os
import re
import subprocess
from pathlib import Path

from paths import CACHE, PROGRAMS, ROOT

SOURCES = ROOT / "tests/programs/symbols"
ABC = SOURCES / "abc.c"

Word = str | Path
Location = tuple[str, str, int]  # function, file, line


def tool(*words: Word, cwd: Path | None = None, stdin: str | None = None) -> str:
    return subprocess.check_output(words, cwd=cwd, input=stdin, text=True)


def gcc_cc1() -> Path:
    """gcc's compiler proper, a large stock program."""
    return Path(tool("gcc", "-print-prog-name=cc1").strip())


def compile_to(output: Path, source: Word, *flags: Word, compiler: str = "") -> Path:
    """Optimized, with DWARF unless the flags say otherwise."""
    output.parent.mkdir(parents=True, exist_ok=True)
    source = SOURCES / source
    if source.suffix == ".go":
        uses_c = 'import "C"' in source.read_text()
        settings = {"GOCACHE": str(CACHE / "go-build"), "CGO_ENABLED": str(int(uses_c))}
        settings["CC"] = "gcc"
        command: list[Word] = [compiler or "go", "build", "-o", output, *flags, source]
        subprocess.run(command, env=os.environ | settings, check=True)
    elif source.suffix == ".rs":
        tool("rustc", "-O", "-g", "-o", output, *flags, source)
    else:
        compiler = compiler or ("g++" if source.suffix == ".cc" else "gcc")
        tool(compiler, "-O2", "-g", "-D_GNU_SOURCE", "-Wl,--build-id", "-o", output, source, *flags)
    return output


def split_debug(binary: Path, debug: Path, link: bool = True) -> Path:
    """Strip the binary, as a distribution does."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", binary, debug)
    tool("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), binary)
    return debug


def build_id(binary: Path) -> str:
    notes = subprocess.run(["readelf", "--notes", binary], capture_output=True, text=True).stdout
    return notes.partition("Build ID:")[2].split()[0]


def build_id_path(debug_directory: Path, binary: Path) -> Path:
    digits = build_id(binary)
    return debug_directory / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


def symbols(binary: Path) -> dict[str, range]:
    """The addresses of each symbol in code, by its mangled name."""
    found = re.findall(r"^(\w+) (?:(\w{16}) )?[TtWi] (.*)$", tool("nm", "-S", binary), re.MULTILINE)
    return {
        name: range(int(at, 16), int(at, 16) + int(size or "0", 16)) for at, size, name in found
    }


def lines_marked(mark: str) -> list[int]:
    """The lines of abc.c that have this comment."""
    numbered = enumerate(ABC.read_text().splitlines(), 1)
    return [number for number, text in numbered if f"/* {mark} */" in text]


def locate(binary: Path, addresses: list[int], identity: str = "") -> list[list[Location]]:
    """What --debuginfo finds at each address, from the innermost frame."""
    request = "".join(f"{address:x}\n" for address in addresses)
    answer = tool(PROGRAMS / "locate", binary, identity or build_id(binary), stdin=request)
    rows = [line.split("\t") for line in answer.splitlines()]
    return [list(zip(row[::3], row[1::3], map(int, row[2::3]))) for row in rows]


def symbolize(binary: Path, addresses: list[int]) -> list[list[Location]]:
    """The same from llvm-symbolizer, with mangled names."""
    request = "".join(f"{address:#x}\n" for address in addresses)
    answer = tool("llvm-symbolizer", "--no-demangle", f"--obj={binary}", stdin=request)
    frame = re.compile(r"^(.*)\n(.*):(\d+):\d+$", re.MULTILINE)
    return [
        [(name, file.strip("?"), int(line)) for name, file, line in frame.findall(chain)]
        for chain in answer.strip().split("\n\n")
    ]

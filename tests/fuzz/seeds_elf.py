"""Our test programs in each form that the indexer reads, as small as they can be linked."""

import struct
import tempfile
from pathlib import Path

from binaries import compile_to, tool

SMALL = "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16", "-nostartfiles", "-Wl,-e,main"
GO_FUNCTIONS = 12
GO_PART_BYTES = 1024


def go_table(scratch: Path) -> Path:
    """Assembly for the start of each part of a real table, with the code at main."""
    program, table = compile_to(scratch / "go", "shapes.go"), scratch / "table"
    tool("objcopy", "--output-target=binary", "--only-section=.gopclntab", program, table)
    whole = table.read_bytes()
    *starts, functions = struct.unpack_from("<5Q", whole, 32)
    parts = [whole[start : start + GO_PART_BYTES] for start in starts]

    entries = struct.unpack_from(f"<{2 * GO_FUNCTIONS + 2}I", whole, functions)
    first, last, moved = entries[1], entries[-1], entries[1] - 4 * len(entries)
    entries = tuple(word - moved * (number % 2) for number, word in enumerate(entries))
    parts += [
        struct.pack(f"<{len(entries)}I", *entries),
        whole[functions + first : functions + last],
    ]
    table.write_bytes(b"".join(parts))

    words = [*struct.unpack_from("<Q", whole), GO_FUNCTIONS, 0, "main"]
    words += [72 + GO_PART_BYTES * number for number in range(5)]
    source = scratch / "table.s"
    source.write_text(
        '.section .note.GNU-stack\n.section .gopclntab, "a"\n.balign 8\n'
        f'.quad {", ".join(map(str, words))}\n.incbin "{table}"\n'
    )
    return source


def write_go_seed(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        compile_to(folder / "go", "abc.c", *SMALL, "-g0", "-s", "-no-pie", go_table(Path(scratch)))


def write_seeds(folder: Path, build: Path) -> None:
    compile_to(folder / "eh_frame", "abc.c", *SMALL, "-g0", "-mstackrealign")
    compile_to(folder / "assembly", "awkward.c", *SMALL, "-g0", "-Wl,-z,ibtplt")
    compile_to(folder / "cpp", "shapes.cc", *SMALL, "-g0", "-Os")
    no_tables = *SMALL, "-fno-asynchronous-unwind-tables"
    compile_to(folder / "debug_frame", "abc.c", *no_tables, "-g1")
    compile_to(folder / "instructions", "abc.c", *no_tables, "-g0", "-s")
    write_go_seed(folder)

    debug = folder / "debug"
    tool("objcopy", "--only-keep-debug", folder / "eh_frame", debug)
    tool("xz", "--check=none", debug)
    embed = f"--add-section=.gnu_debugdata={debug}.xz"
    tool("objcopy", "--strip-all", embed, folder / "eh_frame", folder / "minidebuginfo")
    debug.with_suffix(".xz").unlink()

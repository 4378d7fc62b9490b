"""The memory of a JVM whose tables have all that the indexer asks for, by one name or another."""

import re
import struct
from pathlib import Path

from paths import ROOT

TYPES = ["HeapBlock", "PcDesc", "ConstMethod", "ConstantPool", "JVMFlag"]
VALUE = 25


def memory_with(fields: list[str]) -> bytes:
    """Every field is at one place, which holds a version's number. As an address, that leads back
    into the start of the memory."""
    memory = bytearray(16) + struct.pack("<Q", VALUE) * 8

    def add(content: bytes) -> int:
        memory.extend(content)
        return len(memory) - len(content)

    def add_table(rows: list[bytes]) -> int:
        return add(b"".join(rows) + bytes(8))

    names = [[add(part.encode() + b"\0") for part in field.split("::", 1)] for field in fields]
    fields_at = add_table([struct.pack("<6Q", *pair, 0, 0, 16, 0) for pair in names])
    types = [add(name.encode() + b"\0") for name in TYPES]
    types_at = add_table([struct.pack("<5Q", name, 0, 0, 0, 16) for name in types])
    struct.pack_into("<2Q", memory, 0, fields_at, types_at)
    return bytes(memory)


def write_seeds(folder: Path, build: Path) -> None:
    texts = re.findall(r'"([^"\n]*::[^"\n]*)"', (ROOT / "daemon/indexer/hotspot.c").read_text())
    for choice in 0, -1:
        (folder / str(choice)).write_bytes(memory_with([text.split()[choice] for text in texts]))

"""Perf maps as runtimes write them, and one as the indexer answers."""

import struct
from pathlib import Path

SEEDS = {
    "node": b"3ef414c0 398 RegExp:[{(]\n3ef418a0 398 JS:*work /srv/a.js:1:2\n3ef418c0 10 b\n3ef4",
    "java": b"0x00007f0000001000 0x0000000000000120 long a.B.c(int)\r\n0x7f0000001010 0x8 stub\r\n",
    "nested": b"\xef\xbb\xbf10 100 a\n20 10 b\n0 200 c\n28 4 d\nffffffffffffff00 ff e\n",
    "answer": struct.pack("<QQII" + 2 * "QII", 0, 0, 2, 4, 8, 16, 0, 32, 8, 2) + b"a\0b\0",
}


def write_seeds(folder: Path, build: Path) -> None:
    for name, content in SEEDS.items():
        (folder / name).write_bytes(content)

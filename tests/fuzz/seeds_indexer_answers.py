import struct
import subprocess
from pathlib import Path

from binaries import Word, compile_to, symbols

ADDRESS_COUNT = 20


def write_seeds(folder: Path, build: Path) -> None:
    program = compile_to(folder / "abc", "abc.c")
    addresses = symbols(program)["C"][::4][:ADDRESS_COUNT]
    indexer = build / "daemon/indexer/lookback-indexer"
    for job in "index", "lines":
        script = 'exec "$0" "$1" 3<"$2" >"$3"'
        command: list[Word] = ["sh", "-c", script, indexer, job, program, folder / job]
        subprocess.run(command, input=struct.pack(f"<{ADDRESS_COUNT}Q", *addresses), check=True)
    program.unlink()

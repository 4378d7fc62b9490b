from pathlib import Path

from binaries import compile_to
from seeds_elf import SMALL, write_go_seed


def write_seeds(folder: Path, build: Path) -> None:
    for compiler in "gcc", "clang":
        for version in 4, 5:
            flags = *SMALL, f"-gdwarf-{version}", "-g1", "-ffunction-sections"
            compile_to(folder / f"{compiler}{version}", "abc.c", *flags, compiler=compiler)
    write_go_seed(folder)

"""The builds of Ruby that tests run, and puma."""

import shutil
from typing import Sequence

from archive import unpacked
from conda import conda_program
from managed import SOURCES, Command
from recorder import Word
from servers import Server

TRIXIE_PACKAGES = ["ruby3.3", "libruby3.3", "libc6", "libcrypt1", "libgmp10", "zlib1g"]


def trixie_ruby() -> Command:
    """Debian 13's build, on its own libc. It hides the VM's symbols, and uses glibc's setjmp()."""
    root = unpacked("debian-13-ruby", TRIXIE_PACKAGES, "trixie")
    libraries = next(root.glob("lib/*-linux-gnu"))
    loader: Command = [next(libraries.glob("ld-linux*")), "--library-path", libraries]
    paths = [f"-I{folder}/ruby/3.3.0" for folder in (libraries, root / "lib")]
    return [*loader, root / "bin/ruby3.3", "--disable-gems", *paths]


def ruby_command(build: str) -> Command | None:
    """`build` is "debian-12", "debian-13" or a version of conda-forge's, and then any options.
    None without micromamba."""
    name, *options = build.split()
    if name.startswith("debian"):
        return [*(trixie_ruby() if name == "debian-13" else ["/usr/bin/ruby"]), *options]
    program = conda_program(f"ruby={name}", "ruby")
    return [program, *options] if program else None


class Puma(Server):
    """Debian's, with forked workers that each have a pool of threads."""

    comm = "puma"

    def prepare(self) -> Sequence[Word]:
        shutil.copy(SOURCES / "shop.ru", self.folder)
        address = f"--bind=tcp://127.0.0.1:{self.port}"
        return ["puma", "--environment=production", "--workers=2", "-t4:4", address, "shop.ru"]

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.port}/{path}"

    def load(self, path: str = "", connections: int = 8) -> Sequence[Word]:
        return ["wrk", "-t1", f"-c{connections}", "-d24h", self.url(path)]

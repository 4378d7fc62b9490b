"""Debian's kernels, downloaded once and unpacked into the cache."""

import lzma
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from paths import CACHE, locked

METAPACKAGES = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """The cache's folder of that name. `make` fills it the first time, and may be interrupted."""
    folder, partial = CACHE / name, CACHE / f"{name}.partial"
    with locked(folder):
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(folder)
    return folder


def apt_update() -> None:
    with locked(CACHE / "apt"):
        subprocess.run(["apt-get", "-qq", "update"])


@dataclass
class Kernel:
    folder: Path

    @property
    def image(self) -> Path:
        return next(self.folder.glob("boot/vmlinuz-*"))

    @property
    def release(self) -> str:
        return self.image.name.removeprefix("vmlinuz-")

    def modules(self, names: list[str]) -> list[bytes]:
        """The modules and what they depend on, uncompressed, in the order to load them."""
        query = ["modprobe", "-d", str(self.folder), "-S", self.release, "--show-depends", "-a"]
        listing = subprocess.check_output(query + names, text=True)
        paths = map(Path, dict.fromkeys(re.findall(r"^insmod (\S+)", listing, re.MULTILINE)))
        return [lzma.open(p).read() if p.suffix == ".xz" else p.read_bytes() for p in paths]


def kernel_fetch(version: str) -> Kernel:
    def unpack(folder: Path) -> None:
        apt_update()
        depends = subprocess.check_output(
            ["apt-cache", "depends", METAPACKAGES[version]], text=True
        )
        package = re.findall(r"linux-image-\d\S+", depends.partition("\n")[2])[0]
        download = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package]
        subprocess.run(download, cwd=folder, check=True)
        archive = next(folder.glob("*.deb"))
        subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
        archive.unlink()
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")
        subprocess.run(["depmod", "-b", folder, Kernel(folder).release], check=True)

    return Kernel(cached(f"linux-{version}", unpack))

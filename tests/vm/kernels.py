"""Debian's kernels, downloaded once and unpacked into the cache."""

import lzma
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from archive import apt_options_for, apt_update, cached, packages_unpack

# Each one's metapackage, and its suite if that is not among this machine's own.
KERNELS = {
    "6.1": ("linux-image-amd64", None),
    "6.12": ("linux-image-6.12-amd64", None),
    "newest": ("linux-image-amd64", "trixie-backports"),
}


@dataclass
class Kernel:
    folder: Path

    @property
    def image(self) -> Path:
        with_modules = self.folder / f"lib/modules/{self.release}/vmlinuz"
        return (
            with_modules if with_modules.exists() else self.folder / f"boot/vmlinuz-{self.release}"
        )

    @property
    def release(self) -> str:
        return next(self.folder.glob("lib/modules/*")).name

    def modules(self, names: list[str]) -> list[bytes]:
        """The modules and what they depend on, uncompressed, in the order to load them."""
        query = ["modprobe", "-d", str(self.folder), "-S", self.release, "--show-depends", "-a"]
        listing = subprocess.check_output(query + names, text=True)
        paths = map(Path, dict.fromkeys(re.findall(r"^insmod (\S+)", listing, re.MULTILINE)))
        return [lzma.open(p).read() if p.suffix == ".xz" else p.read_bytes() for p in paths]


def kernel_packages(metapackage: str, apt_options: list[str]) -> set[str]:
    """Newer kernels are divided among several packages."""
    query = ["apt-cache", *apt_options, "depends", "--important", "--recurse", metapackage]
    listing = subprocess.check_output(query, text=True)
    release = re.findall(r"Depends: linux-image-(\d\S+)", listing)[0]
    return set(re.findall(rf"linux-(?:image|base|binary|modules)-{re.escape(release)}", listing))


def kernel_fetch(name: str) -> Kernel:
    metapackage, suite = KERNELS[name]

    def unpack(folder: Path) -> None:
        apt_update()
        with tempfile.TemporaryDirectory() as work:
            options = apt_options_for(suite, Path(work)) if suite else []
            packages_unpack(folder, kernel_packages(metapackage, options), options)
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")
        subprocess.run(["depmod", "-b", folder, Kernel(folder).release], check=True)

    return Kernel(cached(f"linux-{name}", unpack))

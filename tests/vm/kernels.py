"""Debian's kernels, downloaded once and unpacked into the cache."""

import lzma
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from paths import CACHE, locked

# Each one's metapackage, and its suite if that is not among this machine's own.
KERNELS = {
    "6.1": ("linux-image-amd64", None),
    "6.12": ("linux-image-6.12-amd64", None),
    "newest": ("linux-image-amd64", "trixie-backports"),
}
APT_GET = ["apt-get", "-qq", "-oAPT::Sandbox::User=root"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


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


def apt_options_for(suite: str, work: Path) -> list[str]:
    """Have apt see only that suite of this machine's mirror, and keep its lists in `work`."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirror = subprocess.check_output(query, text=True).split()[0]
    (work / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror} {suite} main\n")
    (work / "lists/partial").mkdir(parents=True)
    options = ["-oDir::Etc::SourceList=/dev/null", f"-oDir::Etc::SourceParts={work}"]
    options += [f"-oDir::State={work}", "-oDir::State::Status=/dev/null", f"-oDir::Cache={work}"]
    subprocess.run([*APT_GET, *options, "--error-on=any", "update"], check=True)
    return options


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
            packages = kernel_packages(metapackage, options)
            subprocess.run([*APT_GET, *options, "download", *packages], cwd=work, check=True)
            for archive in Path(work).glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")
        subprocess.run(["depmod", "-b", folder, Kernel(folder).release], check=True)

    return Kernel(cached(f"linux-{name}", unpack))

"""Debian's packages, unpacked into the cache where they cannot be installed."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Callable, Iterable

from paths import CACHE, locked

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


def packages_unpack(folder: Path, packages: Iterable[str], apt_options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as work:
        subprocess.run([*APT_GET, *apt_options, "download", *packages], cwd=work, check=True)
        for package in Path(work).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def unpacked(name: str, packages: Iterable[str], suite: str | None = None) -> Path:
    """Their /usr, without what they depend on. A suite is one that this machine does not use."""

    def unpack(folder: Path) -> None:
        apt_update()
        with tempfile.TemporaryDirectory() as work:
            packages_unpack(folder, packages, apt_options_for(suite, Path(work)) if suite else [])

    return cached(name, unpack) / "usr"

"""A minimal Debian 12 with systemd, as a disk image to install the package on."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

from archive import apt_update, cached

SYSTEM_PACKAGES = ["systemd", "systemd-sysv", "dbus", "procps", "python3-pytest", "xz-utils"]


def package_dependencies(package: Path) -> list[str]:
    field = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    return re.findall(r"(?:^|, )([^ ,\n]+)", field)


def apt_sources() -> list[str]:
    """This machine's own sources of Debian's main archive."""
    line = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
    query = ["apt-get", "indextargets", "--format", line, "Origin: Debian", "Component: main"]
    return sorted(set(subprocess.check_output(query, text=True).splitlines()))


def system_image(package: Path) -> Path:
    """It has what the package depends on, since guests have no network, but not the package."""
    names = ",".join(sorted({*SYSTEM_PACKAGES, *package_dependencies(package)}))

    def bootstrap(folder: Path) -> None:
        root = folder / "root"
        apt_update()
        options = ["--quiet", "--variant=essential", f"--include={names}"]
        subprocess.run(["mmdebstrap", *options, "bookworm", root, *apt_sources()], check=True)
        subprocess.run(["mkfs.ext4", "-q", "-d", root, folder / "disk", "2G"], check=True)
        shutil.rmtree(root)

    return cached(f"debian-{hashlib.sha256(names.encode()).hexdigest()[:12]}", bootstrap) / "disk"

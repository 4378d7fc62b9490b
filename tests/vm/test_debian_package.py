"""What `./dev deb` builds, and its service under systemd."""

import subprocess
from pathlib import Path

import pytest
from binaries import tool
from paths import ROOT
from vm.debian import system_image
from vm.guest import PYTEST, guest_run

pytestmark = pytest.mark.slow

PACKAGED = [
    "etc/lookback.conf",
    "lib/systemd/system/lookbackd.service",
    "usr/bin/lookback",
    "usr/sbin/lookbackd",
    "usr/libexec/lookback/lookback-indexer",
    "usr/libexec/lookback/lookback-recorder",
    "usr/lib/sysusers.d/lookback.conf",
    "usr/share/bash-completion/completions/lookback",
    "usr/share/bash-completion/completions/lookbackd",
    "usr/share/man/man1/lookback.1.gz",
    "usr/share/man/man8/lookbackd.8.gz",
    "usr/share/zsh/vendor-completions/_lookback",
]


@pytest.fixture(scope="module")
def package():
    return ROOT / tool(ROOT / "dev", "deb").strip()


def test_package_is_complete_and_lintian_finds_no_error(package):
    listing = tool("dpkg-deb", "--contents", package)
    assert [path for path in PACKAGED if f" ./{path}\n" not in listing] == []
    assert tool("dpkg-deb", "--info", package, "conffiles") == "/etc/lookback.conf\n"
    subprocess.run(["lintian", "--allow-root", "--fail-on", "error", package], check=True)


@pytest.mark.figures
@pytest.mark.timeout(1500)
def test_service_under_systemd(package):
    files = [package, Path(__file__).parent / "inside/test_service.py"]
    script = f"{PYTEST} /guest/test_service.py"
    print(guest_run("6.1", script, system=system_image(package), files=files).check())

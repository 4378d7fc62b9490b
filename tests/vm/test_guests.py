"""The same binaries on Debian's kernels, and the package under systemd."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from compilers import COMPILERS, daemon_build
from paths import ROOT
from vm.debian import system_image
from vm.guest import guest_run
from vm.kernels import METAPACKAGES, kernel_fetch

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2100)]

PYTEST = "python3 -m pytest -q --tb=short --durations=5 -p no:cacheprovider"
SHORT_MEMORY_MIB = 640


@pytest.fixture(scope="module", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        patch.setenv("LOOKBACK_WHOLE_HOST", "1")
        yield


@pytest.fixture
def show(capsys, request):
    """Print a guest's output, which has figures worth keeping, even when its test passes."""

    def indented(output):
        with capsys.disabled():
            print(f"\n{request.node.name}:", *output.splitlines(), sep="\n  | ")

    return indented


@pytest.fixture(scope="module")
def whole_hosts():
    """By kernel, the outcome of one boot that does it all. A guest uses one CPU, so they run side
    by side."""
    for compiler in COMPILERS:
        daemon_build(compiler)
    for kernel in METAPACKAGES:
        kernel_fetch(kernel)
    # Importing every test module would take an emulator a minute.
    files = "$(grep -rlw --include='test_*.py' in_guests tests/system tests/vm/inside | sort)"
    script = f"{PYTEST} -m in_guests {files}"
    machine = {"memory_mib": SHORT_MEMORY_MIB, "offline_cpus": 8, "possible_cpus": 128}
    with ThreadPoolExecutor() as pool:
        return {k: pool.submit(guest_run, k, script, timeout=1800, **machine) for k in METAPACKAGES}


@pytest.mark.parametrize("kernel", METAPACKAGES)
def test_capture_on_a_whole_host(whole_hosts, kernel, show):
    show(whole_hosts[kernel].result().check())


@pytest.mark.parametrize("kernel", METAPACKAGES)
def test_a_quota_on_many_cpus(kernel, show):
    script = f"{PYTEST} -s tests/vm/inside/test_quota.py"
    show(guest_run(kernel, script, cpus=16).check())


def test_service_under_systemd(package, show):
    files = [package, Path(__file__).parent / "inside/test_service.py"]
    script = f"{PYTEST} /guest/test_service.py"
    show(guest_run("6.1", script, system=system_image(package), files=files).check())

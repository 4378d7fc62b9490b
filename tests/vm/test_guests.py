"""The same binaries on Debian's kernels, and the package under systemd."""

from pathlib import Path

import pytest
from compilers import COMPILERS, daemon_build
from paths import ROOT
from vm.debian import system_image
from vm.guest import guest_run
from vm.kernels import METAPACKAGES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

PYTEST = "python3 -m pytest -q --tb=short --durations=5 -p no:cacheprovider"
SHORT_MEMORY_MIB = 640


@pytest.fixture(params=METAPACKAGES)
def kernel(request, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    monkeypatch.setenv("LOOKBACK_WHOLE_HOST", "1")
    return request.param


@pytest.fixture
def show(capsys, request):
    """Print a guest's output, which has figures worth keeping, even when its test passes."""

    def indented(output):
        with capsys.disabled():
            print(f"\n{request.node.name}:", *output.splitlines(), sep="\n  | ")

    return indented


def test_capture_on_a_whole_host(kernel, show):
    """One boot does it all. An emulator's timings are for reading, not for judging."""
    for compiler in COMPILERS:
        daemon_build(compiler)
    # Importing every test module would take an emulator a minute.
    files = "$(grep -rlw --include='test_*.py' in_guests tests/system tests/vm/inside | sort)"
    script = f"""{PYTEST} -m in_guests {files} || exit
        python3 tests/bench/bench_switch.py --rounds 3 || true"""
    machine = {"memory_mib": SHORT_MEMORY_MIB, "offline_cpus": 8, "possible_cpus": 128}
    output = guest_run(kernel, script, timeout=1400, **machine).check()
    show(output)
    assert "share of offcputime's cost: " in output


def test_a_quota_on_many_cpus(kernel, show):
    script = f"{PYTEST} -s tests/vm/inside/test_quota.py"
    show(guest_run(kernel, script, cpus=16).check())


def test_service_under_systemd(package, show):
    files = [package, Path(__file__).parent / "inside/test_service.py"]
    script = f"{PYTEST} /guest/test_service.py"
    show(guest_run("6.1", script, system=system_image(package), files=files).check())

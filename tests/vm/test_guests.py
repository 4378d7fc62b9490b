"""The same binaries on Debian's kernels, and the package under systemd."""

import re
from pathlib import Path

import pytest
from paths import ROOT
from vm.debian import system_image
from vm.guest import guest_run
from vm.kernels import METAPACKAGES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

PYTEST = "python3 -m pytest -q --tb=short -p no:cacheprovider"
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


def test_whole_host_with_hotplug_and_short_memory(kernel, show):
    script = f"{PYTEST} tests/vm/inside/test_machine.py"
    show(guest_run(kernel, script, memory_mib=SHORT_MEMORY_MIB).check())


def test_capture(kernel, show):
    # Importing every test module would take an emulator a minute.
    files = "$(grep -rlw --include='test_*.py' in_guests tests/system)"
    show(guest_run(kernel, f"{PYTEST} -m in_guests {files}").check())


def test_switch_benchmark_runs(kernel, show):
    """An emulator's timings are for reading, not for judging."""
    outcome = guest_run(kernel, "python3 tests/bench/bench_switch.py --rounds 3")
    assert not outcome.problem
    assert re.search("share of offcputime's cost: ", outcome.output), outcome.output
    show(outcome.output)


def test_service_under_systemd(package, show):
    files = [package, Path(__file__).parent / "inside/test_service.py"]
    script = f"{PYTEST} /guest/test_service.py"
    show(guest_run("6.1", script, system=system_image(package), files=files).check())

"""The same binaries on Debian's kernels, recording the whole of a guest."""

import pytest
from compilers import COMPILERS, daemon_build
from managed import java_classes
from paths import ROOT
from quotes import quotes_program
from vm.guest import PYTEST, guest_run

pytestmark = [pytest.mark.slow, pytest.mark.figures, pytest.mark.timeout(2100)]

SHORT_MEMORY_MIB = 640

EVERYWHERE = "tests/system tests/vm/inside"
# The newest kernel is there for its verifier and for sched_exit_tp, which the others lack.
HOOKS_AND_WAITS = (
    "tests/vm/inside/test_{hooks,record}.py tests/system/test_{compilers,execs,start}.py"
    " tests/system/waits/test_{edges,reasons,sampled_totals,totals,wakers}.py"
)
PLACES = {"6.1": EVERYWHERE, "6.12": EVERYWHERE, "newest": HOOKS_AND_WAITS}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("LOOKBACK_WHOLE_HOST", "1")


@pytest.mark.parametrize("kernel", PLACES)
def test_capture_on_a_whole_host(kernel, capfd):
    for compiler in COMPILERS:
        daemon_build(compiler)
    java_classes()
    quotes_program("debian")
    capfd.readouterr()  # The build's log is not among the figures.
    # Importing every test module would take an emulator a minute.
    files = f"$(grep -rlw --include='test_*.py' in_guests {PLACES[kernel]} | sort)"
    script = f"{PYTEST} -p pytest_timeout -m in_guests {files}"
    machine = {"memory_mib": SHORT_MEMORY_MIB, "offline_cpus": 8, "possible_cpus": 128}
    print(guest_run(kernel, script, timeout=1800, **machine).check())


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_a_quota_on_many_cpus(kernel):
    script = f"{PYTEST} -p pytest_timeout -s tests/vm/inside/test_quota.py"
    print(guest_run(kernel, script, cpus=16).check())

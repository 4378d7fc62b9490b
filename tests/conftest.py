"""Makes each cmocka case a pytest test, orders the tests, and keeps the counts for ./dev."""

import functools
import os
import re
import subprocess

import pytest
from paths import BUILD
from recorder import EMULATED, HZ, Recorder
from system_debug import system_debug_files

CASE_DECLARATION = re.compile(r"^TEST\((\w+)\)", re.MULTILINE)
CASE_RESULT = re.compile(r"^\[ *(OK|FAILED|SKIPPED) *\] (\w+)$", re.MULTILINE)

# Distributions point this at their public servers. A test that wants one starts its own.
os.environ.pop("DEBUGINFOD_URLS", None)


class CmockaFailure(Exception):
    pass


class CmockaProgram(pytest.File):
    """A tests/unit/test_NAME.c. Its program runs once, for the first case that is asked for."""

    def collect(self):
        names = dict.fromkeys(CASE_DECLARATION.findall(self.path.read_text()))
        assert names, f"{self.path} has no TEST()"
        return [CmockaCase.from_parent(self, name=name) for name in names]

    @functools.cached_property
    def outcome(self):
        return subprocess.run(
            [BUILD / "tests/unit" / self.path.stem],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=600,
        )


class CmockaCase(pytest.Item):
    def runtest(self):
        outcome = self.parent.outcome
        results = {name: result for result, name in CASE_RESULT.findall(outcome.stdout)}
        if results.get(self.name) == "SKIPPED":
            pytest.skip("skipped by the program")
        if results.get(self.name) == "FAILED":
            own_lines = outcome.stdout.partition(f"] {self.name}\n")[2].partition("[ RUN")[0]
            raise CmockaFailure(own_lines)
        # A crash, or a leak found at exit, belongs to no one case.
        if self.name not in results or (outcome.returncode and "FAILED" not in results.values()):
            raise CmockaFailure(f"exit status {outcome.returncode}\n{outcome.stdout[-4000:]}")

    def repr_failure(self, excinfo):
        if isinstance(excinfo.value, CmockaFailure):
            return str(excinfo.value)
        return super().repr_failure(excinfo)

    def reportinfo(self):
        return self.path, 0, self.name


def pytest_collect_file(parent, file_path):
    if file_path.match("unit/test_*.c"):
        return CmockaProgram.from_parent(parent, path=file_path)


def refuse_skip(report):
    """CI has everything that the tests need, so a skip there hides a fault."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped in CI: {report.longrepr[2]}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not item.get_closest_marker("may_skip"):
        refuse_skip(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    refuse_skip((yield).get_result())


def pytest_addoption(parser):
    parser.addoption("--tally", metavar="FILE", help="append the passed, failed and skipped counts")
    parser.addoption("--alone", choices=["only", "none"], help="choose by the marker `alone`")


def pytest_collection_modifyitems(config, items):
    if choice := config.getoption("--alone"):
        items[:] = [i for i in items if bool(i.get_closest_marker("alone")) == (choice == "only")]
    # The guests take longest, so they start first.
    items.sort(key=lambda item: item.path.parent.name != "vm")
    if EMULATED:  # The common daemon lasts until the end, and must not run beside the others.
        items.sort(key=lambda item: "common_recorder" in item.fixturenames)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        """A file's tests share fixtures and so a worker. Each guest is a job of its own."""

        def _split_scope(self, nodeid):
            return nodeid if "test_guests.py::" in nodeid else super()._split_scope(nodeid)

    return Scheduling(config, log)


def pytest_terminal_summary(terminalreporter, config):
    def count(*outcomes):
        return sum(len(terminalreporter.stats.get(outcome, [])) for outcome in outcomes)

    for report in terminalreporter.stats.get("passed", []):
        if "figures" in report.keywords:
            lines = report.capstdout.strip().splitlines()
            terminalreporter.write_line("\n  | ".join([f"{report.head_line}:", *lines]))
    if (path := config.getoption("--tally")) and not hasattr(config, "workerinput"):
        with open(path, "a") as tally:
            print(count("passed"), count("failed", "error"), count("skipped"), file=tally)


@pytest.fixture(scope="session" if EMULATED else "module")
def common_recorder():
    """With short windows and many samples. Starting a daemon takes an emulator ten seconds, so in a
    guest one serves all the tests that need no other."""
    with Recorder(window="1s", frequency=HZ) as recorder:
        yield recorder


@pytest.fixture(scope="module")
def recorder(common_recorder):
    yield common_recorder
    (common_recorder.cgroup.path / "cgroup.kill").write_text("1")


@pytest.fixture
def with_system_debug_files():
    with system_debug_files():
        yield

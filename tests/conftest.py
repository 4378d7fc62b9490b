"""Makes each cmocka case a pytest test, and keeps the counts that ./dev prints last."""

import functools
import os
import re
import subprocess

import pytest
import recorder  # noqa: F401 (hides the system's debug files, whichever tests are chosen)
from paths import BUILD, ROOT
from system_debug import system_debug_files

CASE_DECLARATION = re.compile(r"\bcmocka_unit_test\w*\(\s*(\w+)")
CASE_RESULT = re.compile(r"^\[ *(OK|FAILED|SKIPPED) *\] (\w+)$", re.MULTILINE)

# Distributions point this at their public servers. A test that wants one starts its own.
os.environ.pop("DEBUGINFOD_URLS", None)


class CmockaFailure(Exception):
    pass


class CmockaProgram(pytest.File):
    """A tests/unit/test_NAME.c. Its program runs once, for the first case that is asked for."""

    def collect(self):
        names = dict.fromkeys(CASE_DECLARATION.findall(self.path.read_text()))
        assert names, f"{self.path} lists no cmocka_unit_test"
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


def pytest_terminal_summary(terminalreporter, config):
    def count(*outcomes):
        return sum(len(terminalreporter.stats.get(outcome, [])) for outcome in outcomes)

    if path := config.getoption("--tally"):
        with open(path, "a") as tally:
            print(count("passed"), count("failed", "error"), count("skipped"), file=tally)


@pytest.fixture
def with_system_debug_files():
    with system_debug_files():
        yield


@pytest.fixture(scope="session")
def package():
    """The Debian package, freshly built."""
    return ROOT / subprocess.check_output([ROOT / "dev", "deb"], text=True).strip()

"""Bad usage and missing sources: the message names the cause, and the exit status the kind."""

import os
import re
import subprocess

import pytest
from paths import LOOKBACK
from stores import cpu, lookback, thread, window


@pytest.fixture(scope="module")
def store(make_store):
    return make_store(window(0, cpu(thread("app"), "main", 10_000)))


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("flames", '"flames" is no command'),
        ("--last 5m report", "the command comes first"),
        ("report --frobnicate", "report has no option --frobnicate"),
        ("report -Z", "report has no option -Z"),
        ("report postgres", 'unexpected argument "postgres"'),
        ("report --last", "--last needs a value"),
        ("report --json=yes", "--json takes no value"),
        ("report --last 15", '--last "15": a duration needs a unit'),
        ("report --last 0s", "longer than zero"),
        ("report --last 5m --since 14:05", "--last and --since"),
        ("report --since teatime", '--since "teatime": not a time such as'),
        ("report --since 10m", "-10m"),
        ("report --since 25:00", '--since "25:00"'),
        ("report --since 2026-02-30", "no such day"),
        ("report --until @1700000000000", "@ takes seconds"),
        ("report --since @200 --until @100", "must be after --since"),
        ("report --since 00:00:25.702 --until 00:00:25.289", "must end after it starts"),
        ("report --since 00:00:25 --until 00:00:25", "must be after --since"),
        ("report --since 2090-01-01", "must be before now"),
        ("report --since 01/02/2026", "write 2026-01-02 or 2026-02-01"),
        ("report --at teatime", '--at "teatime": not a time such as'),
        ("report --at 14:05 --since 14:00", "without --since"),
        ("report --at 14:05 --until 14:10", "without --until"),
        ("report --at 14:05 --last 1m", "without --last"),
        ("report --at 2090-01-01", "must be before now"),
        ("report --kind gpu", '--kind "gpu"'),
        ("report --kind cpu --reason disk", "--kind offcpu"),
        ("report --reason boredom", '--reason "boredom"'),
        ("report --pid 12,x", '--pid "12,x"'),
        ("report --match (", '--match "("'),
        ("report --by colour", '--by "colour"'),
        ("report --sort name", "choose from self, total"),
        ("report --limit -1", '--limit "-1"'),
        ("report --callers a --callees b", "choose one of"),
        ("report --dir a --input b", "choose one of"),
        ("folded --kind faults --count ms", "counted, not timed"),
        ("save", "-o DIR"),
        ("save -o x --comm app", "save has no option --comm"),
        ("top --by reason", "report --by"),
        ("diff", "--against"),
        ("diff --against nothing.folded", '--against "nothing.folded"'),
        ("diff --against @200..@100", "must end after it starts"),
        ("diff --against 1h -o x.png", ".svg"),
        ("timeline --peaks 10", "9 at most"),
    ],
)
def test_bad_usage_is_named(arguments, words):
    result = lookback(*arguments.split(), status=2)
    assert words in result.stderr
    assert result.stdout == ""


def test_every_command_has_help_and_a_section_in_the_manual(pytestconfig):
    manual = (pytestconfig.rootpath.parent / "docs/lookback.1.scd").read_text().replace("\\", "")
    commands = re.findall(r"^  (\w+)  ", lookback("--help").stdout, re.MULTILINE)
    assert {"status", "folded", "report", "top", "timeline", "diff", "save"} <= set(commands)
    for command in commands:
        text = lookback(command, "--help").stdout
        assert text.startswith(f"Usage: lookback {command}")
        assert text == lookback("help", command).stdout
        assert f"\n## {command}" in manual
        options = re.findall(r"^  (?:-\w, |    )(--[\w-]+)", text, re.MULTILINE)
        assert ("--dir" in options) == (command != "record")
        assert [option for option in options if f"*{option}*" not in manual] == []


@pytest.mark.parametrize("command", ["status", "folded", "top"])
def test_no_daemon_exits_3_with_the_remedy(command, tmp_path):
    result = lookback(command, status=3, LOOKBACK_SOCKET=str(tmp_path / "socket"))
    assert f"cannot connect to {tmp_path}/socket" in result.stderr
    assert "systemctl start lookbackd" in result.stderr


def test_socket_flag_wins_over_the_environment(tmp_path):
    assert f"{tmp_path}/mine" in lookback("status", "--socket", tmp_path / "mine", status=3).stderr


def test_closed_store_exits_3_with_the_remedy(make_store):
    closed = make_store(window(0, cpu(thread("app"), "main", 10_000)))
    closed.chmod(0)
    # Root without its capabilities is bound by file modes too.
    plain = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    result = subprocess.run([*plain, LOOKBACK, "folded", "--dir", closed], capture_output=True)
    closed.chmod(0o700)
    assert result.returncode == 3
    assert b'join the group "lookback"' in result.stderr


def test_wrong_directories_are_named(tmp_path):
    (tmp_path / "file").touch()
    for path, words in [("", "not a store"), ("none", "No such file"), ("file", "--input")]:
        assert words in lookback("folded", "--dir", tmp_path / path, status=1).stderr


@pytest.mark.parametrize("command", ["folded", "report", "status"])
def test_full_disk_on_stdout_fails(command, store):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [LOOKBACK, command, "--dir", store], stdout=full, stderr=subprocess.PIPE
        )
    assert result.returncode == 1
    assert b"cannot write the output" in result.stderr

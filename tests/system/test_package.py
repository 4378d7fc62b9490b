"""What `meson install` delivers. tests/vm has the tests of the Debian package."""

import contextlib
import re
import subprocess

import pytest
from paths import BUILD, LOOKBACK, LOOKBACKD, ROOT
from recorder import Recorder, wait_until

pytestmark = pytest.mark.unsanitized

COMPLETION = ROOT / "client/completion"


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_every_setting_is_in_the_manual_and_the_example_with_its_default():
    settings = output(LOOKBACKD, "--help").partition("Settings")[2]
    defaults = dict(re.findall(r"^  --([a-z-]+) .*?(?:\((\S+)\))?$", settings, re.MULTILINE))
    example = (ROOT / "systemd/lookback.conf").read_text()
    shown = dict(re.findall(r"^#([a-z-]+) = (.*)", example, re.MULTILINE))
    manual = (ROOT / "docs/lookbackd.8.scd").read_text()
    assert len(defaults) > 10 and shown.keys() == defaults.keys()
    for name, default in defaults.items():
        assert f"*--{name}*" in manual
        assert default in ("", shown[name])


def test_the_installed_daemon_needs_nothing_from_the_checkout():
    with contextlib.closing(Recorder()) as recorder:
        output("meson", "install", "--no-rebuild", "-C", BUILD, "--destdir", recorder.folder)
        hide = 'mount -t tmpfs none "$0" && mount -t tmpfs -o X-mount.mkdir none "$1"'
        recorder.program = [
            *("unshare", "--mount", "sh", "-c", f'cd / && {hide} && shift && exec "$@"'),
            *(ROOT, BUILD, recorder.folder / "usr/local/sbin/lookbackd"),
        ]
        recorder.start()
        recorder.cgroup.start(["sleep", "600"])
        wait_until(
            lambda: any(";__libc_start_main;" in s for s in recorder.folded("--kind", "offcpu")),
            "a stack is unwound and named",
        )


def test_the_installed_client_records_with_nothing_from_the_checkout(tmp_path):
    output("meson", "install", "--no-rebuild", "-C", BUILD, "--destdir", tmp_path)
    script = """cd / && mount -t tmpfs none "$0" && mount -t tmpfs -o X-mount.mkdir none "$1" &&
        "$2" record -o "$3" sleep 0.1 && "$2" folded --dir "$3" --kind offcpu"""
    words = [ROOT, BUILD, tmp_path / "usr/local/bin/lookback", tmp_path / "store"]
    assert ";__libc_start_main;" in output("unshare", "--mount", "sh", "-c", script, *words)


def bash_completions(*words):
    script = """. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _lookback "$1" "${@: -1}" "${@: -2:1}"; printf '%s\\n' "${COMPREPLY[@]}" """
    return output("bash", "-c", script, COMPLETION / "lookback.bash", *words).split()


def test_bash_completes_commands_options_and_values():
    assert bash_completions(LOOKBACK, "fol") == ["folded"]
    assert bash_completions(LOOKBACK, "folded", "--sin") == ["--since"]
    assert bash_completions(LOOKBACK, "folded", "--kind", "o") == ["offcpu"]
    assert bash_completions(LOOKBACKD, "--reta") == ["--retain"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "typed, completed",
    [
        ("lookback fol", "lookback folded"),
        ("lookback folded --sin", "lookback folded --since"),
        ("lookback folded --kind o", "lookback folded --kind offcpu"),
        ("lookbackd --reta", "lookbackd --retain"),
    ],
)
def test_zsh_completes(typed, completed):
    # Completion needs a terminal. Ctrl-A then puts `print` before the completed line.
    setup = f"fpath+={COMPLETION}; path=({LOOKBACK.parent} {LOOKBACKD.parent} $path); bindkey -e"
    script = """zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell "$1; autoload compinit; compinit -uD; print read''y"
        zpty -r shell line '*ready*'
        zpty -w shell "$2"$'\\t\\x01'"print -r go''t "$'\\x05'" en''d"
        zpty -r shell line '*got*end*'; print -r -- $line"""
    assert f"got {completed} end" in output("zsh", "-fc", script, "zsh", setup, typed, timeout=60)


@pytest.mark.slow
def test_systemd_rates_the_unit_ok_or_better():
    unit = BUILD / "systemd/lookbackd.service"
    rating = output("systemd-analyze", "security", "--offline=true", unit)
    assert re.search(r"Overall exposure level .* (OK|SAFE|PERFECT)", rating), rating

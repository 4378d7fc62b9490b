"""--cgroup follows its path, as a service's restarts make the directory anew."""

import contextlib
import json
import subprocess

import pytest
from paths import LOOKBACKD, PROGRAMS
from recorder import EMULATED, HZ, SAMPLE_US, Recorder
from weights import own_answer, sampling_error, weight

UNIT = "app.slice/web.service"


@pytest.fixture
def recorder():
    with contextlib.closing(Recorder(window="1s", frequency=HZ)) as unstarted:
        unstarted.settings["cgroup"] = unstarted.cgroup.path / UNIT
        unstarted.settings["cgroup"].mkdir(parents=True)
        yield unstarted


def run_in(recorder, cgroup):
    """Make the cgroup, and at once compute in it for 0.3 s. Gives the CPU time in microseconds that
    was recorded, and the true one."""
    folder = recorder.cgroup.path / cgroup
    script = 'mkdir -p "$0" && echo $$ >"$0/cgroup.procs" && exec "$@"'
    command = ["sh", "-c", script, folder, PROGRAMS / "shares", "300"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        true_us = own_answer(process.communicate()[0])["total"] / 1000
    return weight(recorder.folded("--pid", str(process.pid), "--comm", "shares")), true_us


def assert_recorded(recorder, cgroup):
    recorded_us, true_us = run_in(recorder, cgroup)
    if EMULATED:  # which misses timer ticks whenever the host runs something else
        assert recorded_us > 0
    else:
        assert recorded_us == pytest.approx(true_us, abs=sampling_error(true_us, SAMPLE_US))


def remove(recorder, *cgroups):
    for cgroup in cgroups:
        (recorder.cgroup.path / cgroup).rmdir()


@pytest.mark.in_guests
def test_a_cgroup_that_is_made_anew_is_recorded_from_its_first_moment(recorder):
    recorder.start()
    assert_recorded(recorder, UNIT)
    remove(recorder, UNIT)
    assert_recorded(recorder, UNIT)
    remove(recorder, UNIT, "app.slice")
    assert_recorded(recorder, f"{UNIT}/workers")
    assert not run_in(recorder, f"{UNIT}2")[0]


def test_cgroups_with_similar_paths_are_not_recorded(recorder):
    recorder.start()
    for cgroup in "app.slice", "app.slice/web", "app.slice2/web.service", f"below/{UNIT}":
        assert not run_in(recorder, cgroup)[0], cgroup
    assert_recorded(recorder, UNIT)


def test_status_fails_while_the_cgroup_does_not_exist(recorder):
    recorder.start()
    remove(recorder, UNIT)
    result = recorder.ask("status")
    assert result.returncode == 1
    assert f"{UNIT} does not exist" in " ".join(result.stdout.split())
    assert not json.loads(recorder.ask("status", "--json").stdout)["recording"]
    recorder.settings["cgroup"].mkdir()
    assert recorder.status()["recording"] and not recorder.status()["warnings"]


def test_the_path_is_followed_below_a_mount_of_a_subtree(recorder, tmp_path):
    """As in a container, whose mount starts at its own cgroup. The path is given untidily."""
    script = f'mount --bind {recorder.cgroup.path} {tmp_path} && cd {tmp_path} && exec "$@"'
    recorder.program = ["unshare", "--mount", "sh", "-c", script, "-", LOOKBACKD]
    recorder.settings["cgroup"] = "app.slice/../app.slice//web.service/"
    recorder.start()
    remove(recorder, UNIT, "app.slice")
    assert_recorded(recorder, UNIT)
    assert not run_in(recorder, "app.slice")[0]


def test_a_path_too_deep_to_follow_is_refused(recorder):
    recorder.settings["cgroup"] = recorder.cgroup.path / ("a/" * 32)
    recorder.settings["cgroup"].mkdir(parents=True)
    result = subprocess.run(recorder.command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "cannot follow the cgroup" in result.stderr

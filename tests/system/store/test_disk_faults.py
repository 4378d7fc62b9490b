"""What the real daemon does, and says, when its disk or its files fail it.

tests/unit/test_store.c and test_store_kills.c take the store itself through many more cases.
"""

import contextlib
import json
import os
import subprocess

import pytest
from paths import PROGRAMS, ROOT
from recorder import Recorder, wait_until
from texts import files_of
from weights import weight


def any_status(recorder):
    """Also of a daemon that is not well."""
    return json.loads(recorder.ask("status", "--json").stdout)


def store_status(recorder):
    return any_status(recorder)["store"]


def wait_for_windows(recorder, count):
    wanted = store_status(recorder)["windows_written"] + count
    wait_until(lambda: store_status(recorder)["windows_written"] >= wanted, "windows are written")


def warnings(recorder):
    return "\n".join(any_status(recorder)["warnings"])


@pytest.fixture
def disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@contextlib.contextmanager
def full(disk):
    with open(disk / "filler", "wb", buffering=0) as filler, contextlib.suppress(OSError):
        while True:
            filler.write(bytes(4096))
    yield "No space left on device"
    (disk / "filler").unlink()


@contextlib.contextmanager
def read_only(disk):
    remount = ["mount", "-o", "remount,ro", disk]
    wait_until(lambda: subprocess.run(remount).returncode == 0, "no file is being written")
    yield "Read-only file system"
    subprocess.run(["mount", "-o", "remount,rw", disk], check=True)


@pytest.mark.parametrize("fault", [full, pytest.param(read_only, marks=pytest.mark.slow)])
def test_recording_goes_on_without_a_disk_and_is_written_later(disk, fault):
    with Recorder(window="1s", state_dir=disk / "state", compact_length="0s") as recorder:
        recorder.state_dir = disk / "state"
        wait_for_windows(recorder, 1)
        with fault(disk) as cause:
            recorder.cgroup.run([PROGRAMS / "shares", "300"])
            queued = store_status(recorder)["windows_queued"]
            wait_until(lambda: store_status(recorder)["windows_queued"] > queued + 1, "they wait")
            assert store_status(recorder)["last_error"] == cause
            assert f"cannot write to {recorder.state_dir}: {cause}" in warnings(recorder)
            status = recorder.ask("status")
            assert status.returncode == 1 and f"store what it records: {cause}" in status.stderr
            meanwhile = recorder.folded("--comm=shares")
            assert weight(meanwhile, ";main;") > 0
        wait_until(lambda: not store_status(recorder)["last_error"], "the disk takes them")
        assert recorder.status()["storing"] and store_status(recorder)["windows_dropped"] == 0
        assert "cannot write" not in warnings(recorder)
        recorder.stop()
        assert recorder.folded("--comm=shares") == meanwhile
        assert store_status(recorder)["gaps"] == []


def test_bad_files_are_named_and_a_second_daemon_is_refused():
    with Recorder(window="1s", compact_length="0s") as recorder:
        recorder.cgroup.start(["sleep", "9999"])
        wait_for_windows(recorder, 2)
        recorder.stop()
        cut, newer, *_ = files_of(recorder.state_dir, "offcpu")
        os.truncate(cut, cut.stat().st_size - 1)
        version_2 = newer.read_bytes().replace(b"lookback\1", b"lookback\2", 1)
        newer.write_bytes(version_2)

        recorder.start()
        assert store_status(recorder)["bad_files"] == 2
        assert "2 files in the store cannot be read" in warnings(recorder)
        answer = recorder.ask("folded", "--kind=offcpu")
        assert answer.returncode == 0 and "sleep;" in answer.stdout
        for path, cause in (cut, "cut short or corrupt"), (newer, "of a newer format"):
            for text in answer.stderr, recorder.log:
                assert any(path.name in line and cause in line for line in text.splitlines())

        for other in "socket", "state-dir":
            command = [*recorder.command, f"--{other}={recorder.folder / 'other'}"]
            second = subprocess.run(command, capture_output=True, text=True, timeout=60)
            assert second.returncode == 1 and "in use by another" in second.stderr
        wait_for_windows(recorder, 1)
        assert newer.read_bytes() == version_2


@pytest.mark.slow
def test_max_size_holds_with_the_cache():
    limit = 2**18
    source = ROOT / "tests/programs/shares.c"
    with Recorder(window="1s", max_size=limit, compact_length="0s") as recorder:

        def run_another():
            copy = recorder.folder / os.urandom(6).hex()
            build_id = f"-Wl,--build-id=0x{os.urandom(20).hex()}"
            subprocess.run(["cc", "-D_GNU_SOURCE", build_id, "-o", copy, source], check=True)
            recorder.cgroup.run([copy, "100"])
            return store_status(recorder)["files_expired"] > 0

        wait_until(run_another, "files have expired")
        recorder.settle()
        status = recorder.status()
        assert 0 < status["files"]["cache_bytes"] < 4096 * status["files"]["indexed"]
        assert status["store"]["reach_s"] < 3600
        recorder.stop()
        files = [path for path in recorder.state_dir.rglob("*") if path.is_file()]
        assert limit / 2 < sum(path.stat().st_blocks * 512 for path in files) <= limit

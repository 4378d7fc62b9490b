"""A state directory that is frozen, that stops answering, or that is deleted."""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from paths import PROGRAMS
from recorder import Recorder, wait_until
from texts import files_of
from weights import weight
from witness import ALL_TIME, Witness, await_windows, record_new_program

SPIN_JS = "function spinning() { for (let i = 0; i < 1e7; i++); } for (;;) spinning()"


def any_status(recorder):
    """Also of a daemon that is not well."""
    return json.loads(recorder.ask("status", "--json").stdout)


@pytest.fixture
def disk(tmp_path):
    image, mount = tmp_path / "image", tmp_path / "mount"
    mount.mkdir()
    subprocess.run(["mkfs.ext4", "-q", image, "128M"], check=True)
    subprocess.run(["mount", "-o", "loop", image, mount], check=True)
    yield mount
    subprocess.run(["umount", "--lazy", mount], check=True)
    image.unlink()


@contextlib.contextmanager
def frozen(disk):
    assert disk.is_mount()
    subprocess.run(["fsfreeze", "--freeze", disk], check=True)
    try:
        yield
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", disk], check=True)


def await_jit_names(recorder):
    command = ["node", "--perf-basic-prof", "-e", SPIN_JS]
    node = recorder.cgroup.start(command, cwd=recorder.folder)
    try:
        wait_until(lambda: weight(recorder.folded(f"--pid={node.pid}"), "spinning"), "it is named")
    finally:
        node.kill()
        node.wait()
        Path(f"/tmp/perf-{node.pid}.map").unlink(missing_ok=True)


@pytest.mark.unsanitized
def test_all_goes_on_while_the_disk_is_frozen_and_nothing_is_lost(disk):
    recorder = Recorder(window="1s", state_dir=disk / "state")
    recorder.state_dir = disk / "state"
    with recorder:
        record_new_program(recorder, "cached")
        await_windows(recorder)
        recorder.stop()
        for kind in "profiles", "counters":
            shutil.rmtree(recorder.state_dir / kind)
        recorder.start()
        witness = Witness(recorder)
        from_cache = recorder.status()["files"]["from_cache"]

        with frozen(disk):
            recorder.cgroup.run([recorder.folder / "cached", "300"])
            wait_until(lambda: any_status(recorder)["files"]["from_cache"] > from_cache, "a hit")
            meanwhile = record_new_program(recorder, "meanwhile")
            await_jit_names(recorder)
            assert recorder.folded("--comm=before", *ALL_TIME) == witness.stacks

            wait_until(lambda: not any_status(recorder)["storing"], "status tells of it")
            status = recorder.ask("status")
            assert status.returncode == 1 and "cannot store" in status.stderr
            assert f"cannot write to {recorder.state_dir}: The disk does not" in status.stdout
            assert "\nlookback_storing 0\n" in recorder.ask("status", "--prometheus").stdout

        wait_until(lambda: any_status(recorder)["storing"], "the disk answers")
        witness.check()
        assert recorder.folded("--comm=meanwhile", *ALL_TIME) == meanwhile


@pytest.mark.parametrize(
    "victim", [".", *(pytest.param(v, marks=pytest.mark.slow) for v in ("profiles/cpu", "cache"))]
)
def test_recording_recovers_from_a_deleted_folder(victim):
    with Recorder(window="1s", compact_length="0s") as recorder:
        await_windows(recorder)
        # At one stroke, so that the daemon cannot write between the steps.
        shutil.rmtree((recorder.state_dir / victim).rename(recorder.folder / "deleted"))
        stacks = record_new_program(recorder, "later")
        await_windows(recorder)

        def counts_are_right():
            status = recorder.status()
            indexes = [path.stat().st_size for path in recorder.state_dir.glob("cache/*.index")]
            return indexes and (status["store"]["files"], status["files"]["cache_bytes"]) == (
                len(list(recorder.state_dir.rglob("*.zst"))),
                sum(-(-size // 4096) * 4096 for size in indexes),
            )

        wait_until(counts_are_right, "status counts the files that are there")
        command = [*recorder.command, f"--socket={recorder.folder / 'other'}"]
        second = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert "in use by another" in second.stderr

        recorder.stop()
        assert files_of(recorder.state_dir, "cpu")
        assert recorder.folded("--comm=later", *ALL_TIME) == stacks
        recorder.start()
        recorder.cgroup.run([recorder.folder / "later", "100"])
        recorder.settle()
        assert recorder.status()["files"]["from_cache"]


@pytest.mark.unsanitized
def test_status_fails_until_the_state_directory_can_be_made_again():
    with Recorder(window="1s") as recorder:
        parent = recorder.folder / "parent"
        recorder.stop()
        recorder.settings["state_dir"] = recorder.state_dir = parent / "state"
        recorder.start()

        def block():
            shutil.rmtree(parent, ignore_errors=True)
            with contextlib.suppress(FileExistsError):
                parent.touch(exist_ok=False)
            return parent.is_file()

        wait_until(block, "a file is in the directory's way")
        wait_until(lambda: recorder.ask("status").returncode == 1, "status fails")
        assert any_status(recorder)["store"]["last_error"] == "Not a directory"
        stacks = record_new_program(recorder, "meanwhile")
        parent.unlink()
        wait_until(lambda: recorder.ask("status").returncode == 0, "status succeeds")
        recorder.stop()
        assert recorder.folded("--comm=meanwhile", *ALL_TIME) == stacks


@pytest.mark.unsanitized
def test_each_cache_has_its_own_secret_and_keys():
    def names():
        with Recorder() as recorder:
            recorder.cgroup.run([PROGRAMS / "shares", "100"])
            cache = recorder.state_dir / "cache"
            wait_until(lambda: list(cache.glob("*.index")), "a file is cached")
            recorder.settle()
            assert (cache / "secret").stat().st_mode & 0o777 == 0o600
            return {path.name for path in cache.glob("*.index")}

    assert len(names() & names()) <= 1  # The vDSO's key is fixed.

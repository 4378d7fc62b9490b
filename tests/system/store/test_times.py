"""The times in the real daemon's files, as format_reader.py reads them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from drills import Stage
from format_reader import WEIGHTS, File
from paths import LOOKBACK, PROGRAMS
from recorder import Recorder, wait_until
from texts import KINDS, files_of, step_of, summed


@pytest.fixture(scope="module")
def store():
    """A file for each window, of programs that have ended."""
    with Recorder(window="1s", compact_length="0s", coarsen_length="0s") as recorder:
        recorder.cgroup.start([PROGRAMS / "shop", recorder.folder / "journal"])
        recorder.cgroup.run([PROGRAMS / "toucher", "20"])
        recorder.cgroup.run([PROGRAMS / "shares", "500"])
        wait_until(lambda: recorder.status()["store"]["windows_written"] >= 3, "three windows")
        (recorder.cgroup.path / "cgroup.kill").write_text("1")
        recorder.stop()
        yield recorder.state_dir


def lookback(*words):
    return subprocess.check_output([LOOKBACK, *words], text=True)


def records_of(paths):
    """Each is the line of its stack, its start in milliseconds, its length and its weight."""
    return sorted(
        (shard.line(row), *record)
        for file in map(File, paths)
        for shard in file.shards
        for row, *record in shard.records(file.spans)
    )


def all_records(store):
    return {kind: records_of(files_of(store, kind)) for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_all_weight_is_in_records_with_times(store, kind):
    files = [File(path) for path in files_of(store, kind)]
    assert all(file.summary.has_times and file.windows[0].has_times for file in files)
    total = sum(w for file in files for shard in file.shards for _, w in shard.samples(WEIGHTS))
    assert sum(weight for *_, weight in records_of(files_of(store, kind))) == total > 0


def test_a_range_has_the_samples_whose_times_are_in_it(store):
    samples = []
    for path in files_of(store, "cpu"):
        (span,) = File(path).spans
        for _, start_ms, _, weight in records_of([path]):
            samples.append((min(max(start_ms * 10**6, span.start_ns), span.end_ns - 1), weight))
    times_ms = sorted({start_ns // 10**6 for start_ns, _ in samples})
    since_ms, until_ms = times_ms[len(times_ms) // 4], times_ms[len(times_ms) // 2]
    bounds = [f"--since=@{since_ms / 1000:.3f}", f"--until=@{until_ms / 1000:.3f}"]
    expected = sum(
        weight for start_ns, weight in samples if since_ms <= start_ns // 10**6 < until_ms
    )
    assert summed(lookback("folded", "--dir", store, *bounds)).total() == expected > 0


def compacted(store, step, **settings):
    """A daemon that has not yet started, with a copy of the store, and a test that it is done."""
    recorder = Recorder(window="1s", compact_length="1s", **settings)
    shutil.copytree(store, recorder.state_dir, ignore=shutil.ignore_patterns("cache"))
    run = files_of(store, "cpu")[0].name.split("-")[1]

    def is_done():
        paths = [path for kind in KINDS for path in files_of(recorder.state_dir, kind)]
        return {step_of(path) for path in paths if run in path.name} == {step}

    return recorder, is_done


def test_hour_files_and_a_save_of_them_have_the_same_times(store, tmp_path):
    recorder, is_done = compacted(store, 3, coarsen_length="2s")
    with recorder:
        wait_until(is_done, "the files are gathered")
        held = recorder.status()["store"]
        assert held["times_start_ns"] == held["start_ns"] > 0
        assert "times for all that it holds" in " ".join(recorder.query("status").split())
        recorder.stop()
        lookback("save", "--dir", recorder.state_dir, "--last=1h", "-o", tmp_path)
        assert all_records(tmp_path) == all_records(recorder.state_dir) == all_records(store)


def test_status_says_from_when_there_are_times(store):
    recorder, is_done = compacted(store, 4, coarsen_after="0s", coarsen_length="1d")
    with recorder:
        wait_until(is_done, "the files are coarsened")
        recorder.await_window_end()
        held = recorder.status()["store"]
        metrics = recorder.query("status", "--prometheus")
        text = recorder.query("status")
    assert held["times_start_ns"] >= File(files_of(store, "cpu")[-1]).summary.end_ns
    (metric,) = re.findall(r"^lookback_store_times_start_timestamp_seconds (.*)", metrics, re.M)
    assert float(metric) == pytest.approx(held["times_start_ns"] / 1e9, abs=0.001)
    assert re.search(r"^ +times +\d.* to ", text, re.M)


def test_a_store_alone_has_times_from_the_end_of_what_release_1_0_wrote(store, tmp_path):
    def status():
        return json.loads(lookback("status", "--dir", tmp_path, "--json"))["store"]

    old = Path(__file__).with_name("version-1")
    shutil.copytree(store, tmp_path, dirs_exist_ok=True)
    assert status()["times_start_ns"] == status()["start_ns"] > 0
    shutil.copytree(old, tmp_path, dirs_exist_ok=True)
    assert status()["times_start_ns"] == File(files_of(old, "cpu")[-1]).summary.end_ns


def test_a_stall_and_its_cause_outlive_coarsening():
    def stops():
        lines = json.loads(lookback("stalls", "--dir", recorder.state_dir, "--last=1h", "--json"))
        return [line for line in lines["stalls"] if line["reason"] == "stopped"]

    with Recorder(window="1s", compact_length="0s", coarsen_length="0s") as recorder:
        with Stage(recorder) as stage:
            stage.run(seed=1, count=1, kinds=["sigstop"], lengths_ms=(400, 800))
        recorder.stop()
        before, old = stops(), list(recorder.state_dir.glob("**/2*.zst"))
        recorder.settings.update(coarsen_length="1d", coarsen_after="0s")
        recorder.start()
        wait_until(lambda: not any(path.exists() for path in old), "the files are replaced")
        recorder.stop()
        assert step_of(files_of(recorder.state_dir, "offcpu")[0]) == 4
        assert "run_stopper" in json.dumps([line["chain"] for line in before])
        assert stops() == before

        stalls = [File(path) for path in (recorder.state_dir / "stalls").iterdir()]
        assert {(file.summary.step, file.summary.has_times) for file in stalls} == {(3, 1)}
        starts_ms = {
            start_ms
            for file in stalls
            for shard in file.shards
            for row, start_ms, _, _ in shard.records(file.spans)
            if row.role == 1
        }
        assert before[0]["start_ns"] // 10**6 in starts_ms

"""The real daemon's files as folded text, before and after compaction."""

import shutil
import subprocess

import pytest
from paths import PROGRAMS
from recorder import Recorder, wait_until
from texts import KINDS, files_of, step_of, summed, zstdcat

FLAMEGRAPH_PL = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
COMPACTIONS = {
    2: {"compact_length": "2s"},
    4: {"coarsen_length": "4s", "coarsen_after": "0s", "coarsen_step": "2s"},
}


@pytest.fixture(scope="module")
def recorded():
    """A stopped daemon with a file for each window."""
    with Recorder(window="1s", compact_length="0s", coarsen_length="0s") as recorder:
        odd_name = shutil.copy(PROGRAMS / "shares", recorder.folder / "a;b\n 12")
        recorder.cgroup.start([PROGRAMS / "shop", recorder.folder / "journal"])
        recorder.cgroup.run([PROGRAMS / "toucher", "20"])
        recorder.cgroup.run([odd_name, "300"])
        wait_until(lambda: recorder.status()["store"]["windows_written"] >= 3, "three windows")
        (recorder.cgroup.path / "cgroup.kill").write_text("1")
        recorder.stop()
        yield recorder


def assert_text_is_the_answer(recorder):
    for kind in KINDS:
        paths = files_of(recorder.state_dir, kind)
        for path in paths:
            stacks = [line.rsplit(" ", 1)[0].encode() for line in zstdcat([path]).splitlines()]
            assert stacks == sorted(set(stacks))
        assert summed(zstdcat(paths)) == recorder.folded("--kind", kind) != {}


def test_zstdcat_summed_is_the_answer_before_and_after_compaction(recorded):
    assert {step_of(path) for path in files_of(recorded.state_dir, "cpu")} == {0}
    assert_text_is_the_answer(recorded)
    before = recorded.folded("--kind=wall", "--comm=shop", "--by=thread", "--wakers")
    assert any(";--;" in stack for stack in before)

    for step, settings in COMPACTIONS.items():
        old = [path for kind in KINDS for path in files_of(recorded.state_dir, kind)]
        recorded.settings.update(settings)
        recorded.start()
        wait_until(lambda: not any(path.exists() for path in old), "the files are replaced")
        recorded.stop()
        assert step_of(files_of(recorded.state_dir, "cpu")[0]) == step
        assert_text_is_the_answer(recorded)
        assert recorded.folded("--kind=wall", "--comm=shop", "--by=thread", "--wakers") == before


@pytest.mark.parametrize("kind", KINDS)
def test_flamegraph_pl_draws_every_line(recorded, kind):
    text = zstdcat(files_of(recorded.state_dir, kind))
    drawn = subprocess.run(["perl", FLAMEGRAPH_PL], input=text, capture_output=True, text=True)
    assert (drawn.returncode, drawn.stderr) == (0, "")
    assert f"all ({summed(text).total():,} samples, 100%)" in drawn.stdout

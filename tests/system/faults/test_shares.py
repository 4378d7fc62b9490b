"""A process whose stacks are ever new loses its own detail, and nothing else is lost."""

import json
import subprocess

import pytest
from paths import PROGRAMS, ROOT
from recorder import Recorder
from system.store.format_reader import TIMES, File
from weights import own_answer, weight, whole_share
from witness import SANITIZED, await_windows, memory_bytes

pytestmark = [pytest.mark.slow, pytest.mark.alone]

# With nine tenths of two CPUs, the wanderer has as many samples as 64 would take. One CPU will not
# do: a sample of this depth can outlast so short a period, and the kernel then skips the next.
HZ = 36 * 99
DEPTH = 375
MB = 10**6


@pytest.fixture(scope="module")
def recorder():
    with Recorder(frequency=HZ, compact_length="0s") as started:
        yield started


@pytest.fixture(scope="module")
def flood(recorder):
    """Runs a neighbour beside the wanderer. Gives the wanderer's pid and CPU time."""
    for program in ["wanderer", "5", "100"], ["shares", "100"]:
        recorder.cgroup.run([PROGRAMS / program[0], *program[1:]])
    recorder.settle()
    command = [PROGRAMS / "wanderer", str(DEPTH), "70000"]
    wanderer = recorder.cgroup.start(command, stdout=subprocess.PIPE, text=True)
    while wanderer.poll() is None:
        recorder.cgroup.run(["sh", "-c", 'sleep 2; exec "$0" 200', PROGRAMS / "shares"])
    await_windows(recorder, 1)
    return wanderer.pid, own_answer(wanderer.communicate()[0])["spent"] / 1000


def test_the_daemon_stays_small_and_drops_nothing(recorder, flood):
    recorder.query("top", "--last=1h")
    status = recorder.status()
    assert SANITIZED or memory_bytes(recorder.pid) + status["cost"]["map_bytes"] < 150 * MB
    assert not status["store"]["windows_dropped"] and not any(status["lost"].values())
    assert not status["losses"]["event_ring_full"] + status["losses"]["count_map_full"]


def test_its_neighbour_keeps_every_frame(recorder, flood):
    stacks = recorder.folded("--comm=shares", "--last=30s")
    assert weight(stacks) > 1e6 and not weight(stacks, r"\[omitted\]")
    assert whole_share(stacks) > 0.99


def test_it_keeps_its_total_its_leaves_and_some_whole_stacks(recorder, flood):
    pid, spent_us = flood
    stacks = recorder.folded(f"--pid={pid}")
    assert weight(stacks) == pytest.approx(spent_us, rel=0.1)
    assert weight(stacks, r"\[omitted\];(.*;)?arrive") > 0.8 * spent_us
    assert weight(stacks, r";main;\[omitted\](;turn_.){15};arrive")
    assert weight(stacks, rf";main;wander(;turn_.){{{DEPTH + 1}}};arrive")


def test_an_answer_says_that_frames_were_omitted(recorder, flood):
    assert "% with frames omitted" in recorder.ask("report", f"--pid={flood[0]}").stderr


def size_without_times(path):
    return path.stat().st_size - sum(each.size for each in File(path).places if each.type == TIMES)


def test_a_day_of_its_stacks_fits_in_half_of_the_store(recorder, flood):
    """By its middling window, before any compaction: the first has its savings too. No share bounds
    the samples' times, which the store drops when it needs their room."""
    sizes = sorted(map(size_without_times, (recorder.state_dir / "profiles/cpu").iterdir()))
    assert len(sizes) >= 4
    assert sizes[len(sizes) // 2] * 6 * 60 * 24 < 0.5 * recorder.status()["store"]["max_bytes"]


def test_status_names_it_alone(recorder, flood):
    pid, _ = flood
    status = json.loads(recorder.query("status", "--json"))
    assert [(each["comm"], each["pid"]) for each in status["over_share"]] == [("wanderer", pid)]
    assert f"wanderer[{pid}] has had more new stacks than its share" in recorder.query("status")


def test_a_gcc_build_does_not_reach_its_share():
    with Recorder() as recorder:
        sources = sorted((ROOT / "daemon/lib/format").glob("*.c"))
        flags = ["-O2", "-g", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/daemon/lib"]
        recorder.cgroup.run(["gcc", *flags, "-c", *sources], cwd=recorder.folder)
        stacks = recorder.folded("--kind=wall")
        assert weight(stacks, "^cc1;") > 1e6 and not weight(stacks, r"\[omitted\]")
        assert recorder.status()["over_share"] == []

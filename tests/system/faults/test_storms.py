"""Too much of everything: processes, binaries, threads and mappings."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from paths import PROGRAMS
from recorder import Recorder, wait_until
from weights import sampling_error, weight, whole_share
from witness import (
    Witness,
    await_windows,
    children,
    copy_program,
    descriptors,
    memory_bytes,
    record_new_program,
)

pytestmark = pytest.mark.slow

MIB = 2**20
SAMPLE_US = 1e6 / 99


def top_rows(recorder, comm, *words):
    answer = recorder.query("top", "--json", "--last=1d", "--limit=0", "--comm", comm, *words)
    return json.loads(answer)["rows"]


def table_bytes(recorder):
    return recorder.status()["files"]["table_memory_bytes"]


def other_descriptors(recorder):
    """Each MiB of unwind tables is a map, which stays for as long as their files are known."""
    return descriptors(recorder.pid) - table_bytes(recorder) // MIB


def test_a_fork_storm_is_counted_whole_in_bounded_memory():
    forks = 40_000
    with Recorder(window="5s") as recorder:
        witness = Witness(recorder)
        before = memory_bytes(recorder.pid)
        storms = [
            recorder.cgroup.start([PROGRAMS / "forker", str(forks // 2)], stdout=subprocess.PIPE)
            for _ in range(2)
        ]
        faults = sum(int(storm.communicate()[0].split()[1]) for storm in storms)

        rows = top_rows(recorder, "forker")
        assert sum(row["minor_faults"] for row in rows) == pytest.approx(faults, rel=0.01)
        assert memory_bytes(recorder.pid) - before < 32 * MIB
        assert whole_share(recorder.folded("--comm=forker", "--match=main")) > 0.99
        status = witness.check()
        assert not status["lost"]["cpu_us"] + status["interruptions"]["stalls"]


def test_two_thousand_binaries_that_each_run_once():
    with Recorder(window="1s") as recorder:
        witness = Witness(recorder)
        usual, before = other_descriptors(recorder), memory_bytes(recorder.pid)
        (folder := recorder.folder / "bin").mkdir()
        for number in range(2000):
            copy_program(PROGRAMS / "shares", folder / f"once{number}")
        spent = recorder.cgroup.run(["sh", "-c", 'for each in "$0"/*; do "$each" 12; done', folder])
        spent_us = sum(int(line.split()[1]) for line in spent.splitlines() if "total" in line) / 1e3

        recorder.settle()
        stacks = recorder.folded("--comm=once*")
        named = weight(stacks, ";(parse|lex|check|emit|relocate)")
        assert named > 0.9 * spent_us - sampling_error(spent_us, SAMPLE_US)
        assert recorder.status()["files"]["indexed"] > 1000
        wait_until(lambda: not children(recorder.pid), "the daemon has no child")
        wait_until(lambda: other_descriptors(recorder) <= usual, "it has no extra descriptor")
        assert memory_bytes(recorder.pid) - before + table_bytes(recorder) < 32 * MIB
        assert not witness.check()["interruptions"]["stalls"]


def test_twenty_thousand_threads_sleep_and_then_wake():
    threads = 20_000
    with Recorder(window="2s") as recorder:
        witness = Witness(recorder)
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        crowd = recorder.cgroup.start([PROGRAMS / "crowd", str(threads)], **pipes)
        assert crowd.stdout.readline() == b"started\n"

        def dozing():
            words = "--kind=offcpu", "--by=thread", "--comm=crowd", "--last", "1s"
            return sum("];doze;" in stack for stack in recorder.folded(*words))

        wait_until(lambda: dozing() == threads, "every thread has its user stack")
        crowd.communicate()
        await_windows(recorder)

        rows = top_rows(recorder, "crowd", "--by=thread")
        assert len(rows) == threads + 1
        waited_us = sum(row["blocked_us"] + row["runnable_us"] for row in rows)
        stacks = recorder.folded("--kind=offcpu", "--comm=crowd")
        assert weight(stacks) == pytest.approx(waited_us, rel=0.01)
        assert memory_bytes(recorder.pid) < 128 * MIB
        witness.check()


def test_sixty_thousand_mappings_hold_up_neither_side():
    with Recorder(window="1s") as recorder:
        witness = Witness(recorder)
        recorder.cgroup.run([PROGRAMS / "mapper", "1", "200"])
        recorder.settle()
        before = memory_bytes(recorder.pid)
        program = copy_program(PROGRAMS / "mapper", recorder.folder / "vast")
        blocked, spent_ns = map(int, recorder.cgroup.run([program, "60000", "3000"]).split())

        assert blocked <= 2  # opening a file through map_files takes the lock for one lookup
        churning = weight(recorder.folded("--comm=vast"), r";_start;.*;main;churn")
        assert churning > spent_ns / 1e3 - sampling_error(spent_ns / 1e3, SAMPLE_US)
        assert memory_bytes(recorder.pid) - before < 8 * MIB
        assert not witness.check()["interruptions"]["stalls"]


def test_a_deleted_binary_frees_its_space_and_its_mount_unmounts():
    with Recorder(window="1s") as recorder:
        (mount := recorder.folder / "mount").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "lookback-test", mount], check=True)
        try:
            empty = shutil.disk_usage(mount).used
            record_new_program(recorder, "warm")
            program = copy_program(PROGRAMS / "shares", mount / "deleted")
            running = recorder.cgroup.start([program, "1000"], stdout=subprocess.DEVNULL)
            wait_until(lambda: Path(f"/proc/{running.pid}/exe").resolve() == program, "it runs")
            os.unlink(program)
            assert shutil.disk_usage(mount).used > empty
            assert running.wait() == 0
            assert weight(recorder.folded("--comm=deleted"), ";main;compile;")
            wait_until(lambda: shutil.disk_usage(mount).used == empty, "its space is freed")
        finally:
            subprocess.run(["umount", mount], check=True)

"""What stops answering: an indexer, a mount, the daemon itself."""

import contextlib
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from binaries import gcc_cc1
from fuse import Mount
from paths import PROGRAMS
from recorder import Recorder, wait_until
from weights import weight
from witness import Witness, await_windows, children, copy_program, record_new_program

pytestmark = pytest.mark.slow

DEADLINE_S = 60  # an indexer's
COMPILER_WAITS = r";_start;.*;main;toplev::main;.*;read;"


def stop_indexer_of(recorder, program):
    """Its pid, or None if it was too quick."""
    indexed = recorder.status()["files"]["indexed"]
    compiler = recorder.cgroup.start([program, "-quiet", "-o", os.devnull], stdin=subprocess.PIPE)
    end = time.monotonic() + 5
    while time.monotonic() < end:
        for pid in (pid for child in children(recorder.pid) for pid in children(child)):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                sandboxed = "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
                if sandboxed and f" {program}\n" in Path(f"/proc/{pid}/maps").read_text():
                    os.kill(pid, signal.SIGSTOP)
                    return pid
        time.sleep(0.002)
    compiler.kill()
    assert recorder.status()["files"]["indexed"] > indexed


def catch_indexer(recorder):
    """Start gcc's cc1, which is large, under a new name. Returns that and its stopped indexer."""
    cc1 = gcc_cc1()
    for name in (f"compiler{attempt}" for attempt in range(5)):
        if pid := stop_indexer_of(recorder, copy_program(cc1, recorder.folder / name)):
            return name, pid
    pytest.fail("no indexer was seen")


def await_names(recorder, comm, pattern):
    def named():
        return weight(recorder.folded("--kind=wall", "--comm", comm, "--last", "2s"), pattern)

    wait_until(named, f"{comm} has its names after all")


def test_a_killed_indexer_is_reported_and_its_file_tried_again():
    with Recorder(window="1s") as recorder:
        witness = Witness(recorder)
        name, indexer = catch_indexer(recorder)
        os.kill(indexer, signal.SIGKILL)
        await_names(recorder, name, COMPILER_WAITS)
        files = witness.check()["files"]
        assert (files["unreadable"], files["abandoned"], files["pending"]) == (1, 0, 0)


def test_a_file_cut_short_under_its_indexer_costs_only_its_own_names():
    with Recorder(window="1s") as recorder:
        witness = Witness(recorder)
        name, indexer = catch_indexer(recorder)
        wait_until(lambda: recorder.folded("--kind=wall", "--comm", name), "it has been recorded")
        compiler = recorder.cgroup.started[-1]
        compiler.kill()  # A file cannot be written while it runs.
        compiler.wait()
        os.truncate(recorder.folder / name, 4096)
        os.kill(indexer, signal.SIGCONT)
        files = witness.check()["files"]
        assert files["unreachable"] and not files["pending"] + files["abandoned"]
        stacks = recorder.folded("--kind=wall", "--comm", name)
        assert stacks and not weight(stacks, "toplev::")


@contextlib.contextmanager
def dead_mount(recorder, programs):
    """With so many programs asleep, whose files the daemon has yet to read."""
    mount = Mount(recorder.folder / "mount", (PROGRAMS / "crowd").read_bytes())
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    sleepers = [subprocess.Popen(mount.command(f"far{n}", "1"), **pipes) for n in range(programs)]
    try:
        assert all(each.stdout.readline() == b"started\n" for each in sleepers)
        mount.answering = False
        for each in sleepers:
            (recorder.cgroup.path / "cgroup.procs").write_text(str(each.pid))
        wait_until(lambda: recorder.status()["files"]["pending"] >= programs, "its files are seen")
        yield mount
    finally:
        mount.close()
        for each in sleepers:
            each.communicate()


def test_names_come_when_a_mount_answers_again():
    with Recorder(window="1s") as recorder:
        witness = Witness(recorder)
        with dead_mount(recorder, programs=1) as mount:
            await_windows(recorder)
            mount.answering = True
            await_names(recorder, "far0", ";doze;")
        witness.check()


def test_what_is_in_memory_is_served_while_the_state_disk_answers_nothing():
    """The cache and one of the store's files are links into a mount that stops answering."""
    recorder = Recorder(window="1s", compact_length="0s")
    mount = Mount(recorder.folder / "mount", b"")
    recorder.state_dir.mkdir()
    (recorder.state_dir / "cache").symlink_to(mount.path)
    recorder.program = ["nsenter", f"--target={mount.holder.pid}", "--mount", *recorder.program]
    with recorder:
        try:
            await_windows(recorder)
            mount.answering = False
            record_new_program(recorder, "uncached")

            stored = sorted(recorder.state_dir.glob("profiles/offcpu/*.zst"))[1]
            (recorder.folder / "link").symlink_to(mount.path / "file")
            (recorder.folder / "link").rename(stored)
            sleeper = recorder.cgroup.start(["sleep", "1000"])

            def answered_from_memory():
                answer = recorder.ask("folded", "--kind=offcpu", f"--pid={sleeper.pid}")
                assert answer.returncode == 0 and "a disk that does not answer" in answer.stderr
                return "sleep;" in answer.stdout

            wait_until(answered_from_memory, "the open window has the sleeper")
            assert "sleep" in recorder.query("stacks")
            mount.answering = True
            wait_until(lambda: recorder.folded("--comm=uncached"), "files are served again")
        finally:
            mount.close()


def leave_a_mount_dead():
    with Recorder(window="1s") as recorder:
        witness = Witness(recorder)
        with dead_mount(recorder, programs=100):
            dead_at = time.monotonic()
            record_new_program(recorder, "bystander")
            await_windows(recorder)
            assert len(recorder.folded("--kind=offcpu", "--comm=far*", "--by=pid")) >= 100
            files = recorder.status()["files"]
            assert files["pending"] == 100 and not files["abandoned"]

            # Children that cannot be killed must not be followed by ever more.
            time.sleep(max(0, dead_at + DEADLINE_S - time.monotonic()))
            wait_until(lambda: recorder.status()["files"]["abandoned"] >= 8, "they are abandoned")
            record_new_program(recorder, "latecomer")
            wait_until(lambda: len(children(recorder.pid)) <= 8, "only the first are left")
            assert witness.check()["interruptions"]["stalls"] == 0


def hang_an_indexer():
    with Recorder(window="1s") as recorder:
        witness = Witness(recorder)
        name, indexer = catch_indexer(recorder)
        hung_at = time.monotonic()
        record_new_program(recorder, "bystander")
        await_windows(recorder)
        assert weight(recorder.folded("--kind=offcpu", "--comm", name), r"\[truncated\]")
        assert recorder.status()["files"]["pending"] == 1
        wait_until(lambda: f"/{name} is slow to index" in recorder.query("status"), "it warns")

        time.sleep(max(0, hung_at + DEADLINE_S - time.monotonic()))
        await_names(recorder, name, COMPILER_WAITS)
        stat = Path(f"/proc/{indexer}/stat")
        assert not stat.exists() or ") T " not in stat.read_text()
        assert witness.check()["files"]["abandoned"] == 1


def stop_the_daemon():
    with Recorder(window="1s") as recorder:
        witness = Witness(recorder)
        sleeper = recorder.cgroup.start(["sleep", "1000"])
        began = time.monotonic()
        await_windows(recorder)
        recorder.process.send_signal(signal.SIGSTOP)
        try:
            program = copy_program(PROGRAMS / "shares", recorder.folder / "meanwhile")
            spent_ns = int(recorder.cgroup.run([program, "2000"]).split()[-1])
            time.sleep(max(0, began + 62 - time.monotonic()))
        finally:
            recorder.process.send_signal(signal.SIGCONT)
        sleeper.kill()
        sleeper.wait()
        slept_s = time.monotonic() - began

        # It began and ended unseen, so it had no unwind table; but its leaves have their names.
        await_windows(recorder)
        stacks = recorder.folded("--comm", "meanwhile")
        assert weight(stacks) == pytest.approx(spent_ns / 1000, rel=0.36)  # 5 sigma of 200
        assert weight(stacks, ";(parse|lex|check|emit|relocate)") > 0.9 * weight(stacks)
        asleep = recorder.folded("--kind=wall", f"--pid={sleeper.pid}")
        assert weight(asleep) / 1e6 == pytest.approx(slept_s, abs=1)
        status = witness.check()
        assert status["interruptions"]["stalls"] == 1
        assert 50 < status["interruptions"]["longest_drain_delay_s"] < slept_s
        assert any("the daemon was held up for" in warning for warning in status["warnings"])


@pytest.fixture(scope="module", autouse=True)
def minute_long(request):
    """These mostly wait, so they run beside each other and the rest of this file."""
    selected = [item.name for item in request.session.items if item.path == request.path]
    with ThreadPoolExecutor() as pool:
        yield {name: pool.submit(run) for name, run in MINUTE_LONG.items() if name in selected}


def test_windows_queries_and_shutdown_go_on_while_a_mount_is_dead(minute_long, request):
    minute_long[request.node.name].result()


def test_a_hung_indexer_is_abandoned_and_its_file_tried_again(minute_long, request):
    minute_long[request.node.name].result()


def test_a_daemon_stopped_for_a_minute_loses_nothing(minute_long, request):
    minute_long[request.node.name].result()


MINUTE_LONG = {
    test_windows_queries_and_shutdown_go_on_while_a_mount_is_dead.__name__: leave_a_mount_dead,
    test_a_hung_indexer_is_abandoned_and_its_file_tried_again.__name__: hang_an_indexer,
    test_a_daemon_stopped_for_a_minute_loses_nothing.__name__: stop_the_daemon,
}

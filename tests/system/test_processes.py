"""What is known of each process: its parent, its whole name, its script and its memory."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from incidents import LEAKER, write_burst_script
from recorder import EMULATED, Cgroup, Recorder, wait_until
from servers import QUIET, free_port

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
OUTPUT = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
SECRET = "hunter2"


def ask(recorder, *words):
    return json.loads(recorder.query(*words, "--json"))


def row_of(recorder, process):
    (row,) = ask(recorder, "top", f"--pid={process.pid}")["rows"]
    return row


def stored_bytes(recorder):
    """All that the store holds, with every block decompressed."""
    stored = b""
    for file in recorder.state_dir.glob("**/*.zst"):
        # Blocks are zstd frames inside the frames that zstd passes over.
        frames = file.read_bytes().split(ZSTD_MAGIC)[1:]
        for frame in frames:
            stored += subprocess.run(["zstd", "-dc"], input=ZSTD_MAGIC + frame, **OUTPUT).stdout
    return stored


SCRIPTS = {
    "backup.sh": (["bash", "-euo", "pipefail"], "echo; read -r line"),
    "rotate.sh": (["sh"], "echo; read line"),
    "mailer.pl": (["perl", "-w", "-I", "lib"], '$| = 1; print "\\n"; <STDIN>'),
    "worker.rb": (["ruby", "-r", "json"], "puts; STDOUT.flush; STDIN.gets"),
    "cron.php": (["php", "-d", f"x={SECRET}"], '<?php echo "\\n"; fgets(STDIN);'),
}


@pytest.mark.slow
def test_scripts_and_whole_names_are_known_and_no_argument_is_stored(tmp_path):
    """For processes that are older than the recording, and for those that it sees start."""
    long_name = shutil.copy("/bin/cat", tmp_path / "a-program-with-a-long-name")
    (long_script := tmp_path / "a-script-with-a-long-name").write_text("#!/bin/sh\necho; read x")
    long_script.chmod(0o755)

    def start_all(cgroup):
        started = {}
        for name, (interpreter, code) in SCRIPTS.items():
            (tmp_path / name).write_text(code)
            started[name] = cgroup.start([*interpreter, tmp_path / name, SECRET], **PIPES)
        started["code"] = cgroup.start(["sh", "-c", "echo; read x", SECRET], **PIPES)
        started["script"] = cgroup.start([long_script, SECRET], **PIPES)
        started["program"] = cgroup.start([long_name], bufsize=0, **PIPES)
        started["program"].stdin.write(b"\n")
        assert all(process.stdout.readline() for process in started.values())
        return started

    with contextlib.closing(Recorder(window="1s")) as recorder:
        older = start_all(recorder.cgroup)
        recorder.start()
        newer = start_all(recorder.cgroup)
        recorder.await_window_end()
        recorder.stop()
        for started in older, newer:
            rows = {name: row_of(recorder, process) for name, process in started.items()}
            assert {name: rows[name].get("script") for name in SCRIPTS} == {
                name: str(tmp_path / name) for name in SCRIPTS
            }
            assert "script" not in rows["code"]
            assert rows["script"]["program"] == long_script.name
            assert rows["program"]["process"] == "a-program-with-"
            assert rows["program"]["program"] == "a-program-with-a-long-name"
            assert {row["ppid"] for row in rows.values()} == {os.getpid()}
        assert "a-program-with-a-long-name" in recorder.query("top", "--comm=*-long-name")
        assert all(
            stack.startswith("a-program-with-;")
            for stack in recorder.folded("--kind=offcpu", "--comm=a-program-with-a-long-name")
        )
        (children,) = ask(recorder, "top", "--by=parent", "--comm=*.pl")["rows"]
        assert (children["ppid"], children["threads"]) == (os.getpid(), 2)
        stored = stored_bytes(recorder)
    assert b"backup.sh" in stored and SECRET.encode() not in stored


APPLICATION = """
def app(environ, start_response):
    start_response("200 OK", [])
    return []
"""


@pytest.mark.slow
def test_two_gunicorn_applications_are_told_apart(recorder, tmp_path):
    with contextlib.closing(Cgroup(recorder.cgroup)) as cgroup:
        for name in "shop", "billing":
            (tmp_path / f"{name}.py").write_text(APPLICATION)
            words = ["gunicorn", f"--bind=127.0.0.1:{free_port()}", "--workers=2", f"{name}:app"]
            cgroup.start(words, cwd=tmp_path, **QUIET)

        def processes_by_script():
            since = f"--since=@{recorder.await_window_end()}"
            rows = ask(recorder, "top", f"--cgroup={cgroup.name}", "--by=script", since)["rows"]
            return {row["script"]: row["threads"] for row in rows}

        expected = {"shop:app": 3, "billing:app": 3}
        wait_until(lambda: processes_by_script() == expected, "each has its master and two workers")


@pytest.mark.alone
@pytest.mark.in_guests
def test_the_script_of_a_burst_leads_top(recorder, tmp_path):
    """Beside a fork storm, the burst would get some pids twice."""
    jobs = 20 if EMULATED else 700
    with contextlib.closing(Cgroup(recorder.cgroup)) as cgroup:
        # It takes far more of a CPU than any one process of the burst, but less than all of them.
        steady = "import time\nwhile True: sum(range(10_000)), time.sleep(0.02)"
        cgroup.start([sys.executable, "-c", steady])
        since = f"--since=@{recorder.await_window_end()}"
        script = cgroup.start(["bash", write_burst_script(tmp_path), str(jobs)], **QUIET)
        usage = os.wait4(script.pid, 0)[2]
        selection = [f"--cgroup={cgroup.name}", since]
        first = recorder.query("top", "--limit=3", *selection).splitlines()[4].split()
        rows = ask(recorder, "top", *selection)
    # A subshell and three programs for each job, seq and mkfifo.
    assert first[:3] == [str(script.pid), "bash", "nightly.sh"]
    assert EMULATED or first[3] == f"+{4 * jobs + 2}"  # Some take an emulator a second.
    true_percent = 100 * (usage.ru_utime + usage.ru_stime) / rows["recorded_s"]
    print(f"{first[5]}% of a true {true_percent:.1f}%")
    assert float(first[5]) == pytest.approx(true_percent, rel=0.25)
    assert len({row["pid"] for row in rows["rows"]}) >= 4 * jobs


def test_brief_threads_count_in_their_processs_row(recorder):
    script = """
import threading
for _ in range(3000):
    thread = threading.Thread(target=sum, args=[range(20_000)])
    thread.start(), thread.join()
"""
    with contextlib.closing(Cgroup(recorder.cgroup)) as cgroup:
        since = f"--since=@{recorder.await_window_end()}"
        process = cgroup.start([sys.executable, "-c", script])
        usage = os.wait4(process.pid, 0)[2]
        answer = ask(recorder, "top", f"--cgroup={cgroup.name}", since)
    assert {row["pid"] for row in answer["rows"]} == {process.pid}
    true_percent = 100 * (usage.ru_utime + usage.ru_stime) / answer["recorded_s"]
    assert sum(row["cpu_percent"] for row in answer["rows"]) == pytest.approx(
        true_percent, rel=0.25
    )


def resident_bytes(process, key="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", status)[1])


@pytest.mark.in_guests
def test_a_leak_leads_by_growth_and_is_in_the_timeline(recorder):
    with contextlib.closing(Cgroup(recorder.cgroup)) as cgroup:
        leaker, large = (
            cgroup.start([sys.executable, "-c", LEAKER], bufsize=0, **PIPES) for _ in "12"
        )

        def grow(process, mebibytes):
            process.stdin.write(b"%d\n" % mebibytes)
            assert process.stdout.readline()

        grow(leaker, 0), grow(large, 60)
        before = resident_bytes(leaker)
        selection = [f"--cgroup={cgroup.name}", f"--since=@{recorder.await_window_end()}"]
        first_end = recorder.await_window_end()
        grow(leaker, 30)
        truth = {key: resident_bytes(leaker, key) for key in ("VmRSS", "RssAnon")}
        # Each CPU keeps up to this much of each of the kernel's three counts to itself.
        error = 3 * os.cpu_count() * max(64, 2 * os.cpu_count()) * 4096

        top = ask(recorder, "top", "--sort=growth", *selection)
        first = top["rows"][0]
        assert first["pid"] == leaker.pid
        assert first["rss_bytes"] == pytest.approx(truth["VmRSS"], abs=error)
        assert first["anon_bytes"] == pytest.approx(truth["RssAnon"], abs=error)
        assert first["rss_growth_bytes"] == pytest.approx(truth["VmRSS"] - before, abs=2 * error)
        assert ask(recorder, "top", "--sort=rss", *selection)["rows"][0]["pid"] == large.pid
        timeline = ask(recorder, "timeline", "--memory", "--by=pid", *selection)
        shown = recorder.query("top", "--sort=growth", *selection)

    once = ask(recorder, "top", f"--pid={leaker.pid}", *selection, f"--until=@{first_end}")
    assert once["rows"][0]["rss_bytes"] and once["rows"][0]["rss_growth_bytes"] is None
    assert timeline["growth"][0]["group"] == str(leaker.pid)
    series = [step["groups"][str(leaker.pid)] for step in timeline["steps"] if step["rss_bytes"]]
    assert [series[0], series[-1]] == pytest.approx([before, truth["VmRSS"]], abs=error)
    total_kib = re.search(r"MemTotal:\s*(\d+)", Path("/proc/meminfo").read_text())[1]
    host = top["host"]
    assert 0 < host["available_bytes"] < host["memory_bytes"] == 1024 * int(total_kib)
    has_pressure = not subprocess.call(["cat", "/proc/pressure/cpu"], **QUIET)
    assert bool(host["pressure"]) == has_pressure == ("pressure: " in shown)
    assert " available" in shown and "GROWTH" in shown

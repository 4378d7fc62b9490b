"""The stacks, reasons and owners of Java's waits. The drills have its stalls."""

import json
import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from drill_judge import RIGHT, judge
from drills import Stage, time_word
from interpreters import required, start, tell
from managed import java_classes, java_service, jdk_program
from recorder import Recorder, wait_until

pytestmark = pytest.mark.slow

BUILDS = ["8", "11", "debian", "21", "25"]
REASONS = {
    "holder": "sleep",
    "compiled": "sleep",
    "monitor": "lock",
    "lock": "lock",
    "joiner": "child",
    "semaphore": "condition",
    "waiter": "condition",
    "worker": "idle",
    "stealer": "idle",
}


def ask(recorder, *words):
    return json.loads(recorder.query(*words, "--json"))


def at_rest(recorder, process):
    """By thread name, the groups of `stacks` once those threads are all asleep for good."""
    found = {}

    def is_at_rest():
        recorder.settle()
        groups = ask(recorder, "stacks", f"--pid={process.pid}")["groups"]
        found.update({t["name"]: group for group in groups for t in group["threads"]})
        resting = [found.get(name, {"state": "R"}) for name in REASONS]
        return all(g["state"] == "S" and "[truncated]" not in g["stack"] for g in resting)

    wait_until(is_at_rest, "its threads sleep")
    return found


def jstack(build, pid):
    """By thread name, the methods from the leaf, without the numbers of generated classes."""
    dump = subprocess.check_output([jdk_program(build, "jstack"), str(pid)], text=True)
    dump = re.sub(r"\$\$Lambda[^.]*", "$$Lambda", dump.partition("JNI global")[0])
    threads = re.findall(r'^"([^"]*)".*\n((?:[ \t].+\n)*)', dump, re.MULTILINE)
    return {name: re.findall(r"\tat ([^(]+)", frames) for name, frames in threads}


def methods_of(group):
    """A stub is in no class."""
    return [f.removesuffix("_[j]") for f in group["stack"] if f.endswith("_[j]") and "." in f]


def owners_of(groups):
    return {name: groups[name]["owner"]["name"] for name in REASONS if groups[name].get("owner")}


@pytest.mark.parametrize("build", BUILDS)
def test_sleepers_have_the_stacks_that_jstack_shows_and_their_reasons(recorder, serve, build):
    process = serve(*java_service(required(jdk_program(build))))
    for job in "rest", "deoptimise":
        tell(process, f"{job} 0")
        # A stack is read once in a sleep, and a stop ends that.
        subprocess.run(f"kill -STOP {process.pid}; sleep 0.1; kill -CONT {process.pid}", shell=True)
        groups, expected = at_rest(recorder, process), jstack(build, process.pid)
        for name in REASONS:
            assert methods_of(groups[name]) == expected[name], name
    assert methods_of(groups["holder"]).count("Service.descend") == 151
    assert {name: groups[name]["reason"] for name in REASONS} == REASONS
    assert owners_of(groups) == {"monitor": "holder", "lock": "holder"}
    assert groups["monitor"]["syscall"] == "futex"


@pytest.mark.parametrize(
    "build, options, waiters",
    [
        ("debian", "-Xmx40g", "monitor lock"),
        ("debian", "-Xmx20g -Xshare:off", "monitor lock"),
        ("25", "-XX:+UseCompactObjectHeaders", "monitor lock"),
        ("debian", "-XX:+UseShenandoahGC", "monitor"),
        ("debian", "-XX:+UseZGC", "monitor"),
        ("21", "-XX:+UseZGC -XX:+ZGenerational", "monitor"),
        ("25", "-XX:+UseZGC", "monitor"),
    ],
)
def test_owners_are_known_in_each_kind_of_heap(recorder, serve, build, options, waiters):
    process = serve(*java_service(required(jdk_program(build)), *options.split()))
    tell(process, "rest 0")
    assert owners_of(at_rest(recorder, process)) == dict.fromkeys(waiters.split(), "holder")


def owner_for(recorder, process, name):
    """The name of the owner that `stacks` shows, once that thread waits for a lock."""

    def waiting():
        groups = ask(recorder, "stacks", f"--pid={process.pid}", f"--thread={name}")["groups"]
        return [group for group in groups if group["reason"] == "lock"]

    return (wait_until(waiting, "it waits")[0].get("owner") or {}).get("name")


def test_a_lock_that_had_no_owner_when_its_waiter_was_first_read_gets_one(recorder, serve):
    process = serve(*java_service(jdk_program("debian")))
    tell(process, "share 0")
    assert owner_for(recorder, process, "second") is None
    tell(process, "unshare 0")
    wait_until(lambda: owner_for(recorder, process, "second") == "first", "the writer owns it")


@pytest.mark.parametrize("collector", ["Z", "Shenandoah", "G1"])
def test_a_monitor_keeps_its_owner_while_its_object_is_moved(recorder, serve, collector):
    options = f"-XX:+Use{collector}GC", "-Xmx300m"
    process = serve(*java_service(required(jdk_program("25")), *options))
    owners = []
    for _ in range(6):
        tell(process, "move 0.1")
        owners.append(owner_for(recorder, process, "follower"))
    assert owners == ["java"] * len(owners)


def test_sleepers_that_are_older_than_the_daemon_go_by_their_own_jvms_layout():
    """References have another size in each, and there are more JVMs than are read at once."""
    recorder = Recorder()
    commands = [java_service(jdk_program("debian"), f"-Xmx{n}g") for n in (1, 40) * 3]
    processes = [start(recorder, command) for command in commands]
    assert all(p.stdout.readline() and tell(p, "rest 0") for p in processes)
    with recorder:
        owners = [owners_of(at_rest(recorder, process)) for process in processes]
    assert owners == [{"monitor": "holder", "lock": "holder"}] * len(processes)


def test_a_timeout_that_the_program_sees_ends_its_wait(recorder, serve):
    """That thread tries for 200 ms at a time."""
    process = serve(*java_service(jdk_program("debian")))
    tell(process, "rest 0")
    recorder.settle()
    time.sleep(2.5)
    words = f"--pid={process.pid}", "--thread=impatient", "--last=2s", "--reason=lock"
    (wait,) = ask(recorder, "why", *words)["waits"]
    assert wait["count"] >= 5, wait


def test_a_waiter_that_times_out_before_it_is_read_has_its_owner(recorder, serve):
    process = serve(*java_service(jdk_program("debian")))
    tell(process, "fret 0")
    recorder.settle()
    has_owner = []

    def has_seen_enough():
        groups = ask(recorder, "stacks", f"--pid={process.pid}", "--thread=restless")["groups"]
        has_owner.extend(bool(g.get("owner")) for g in groups if g["reason"] == "lock")
        return len(has_owner) >= 20

    wait_until(has_seen_enough, "it is seen waiting")
    assert all(has_owner), has_owner


def start_drill(serve, build, *options):
    process = serve(
        "sh",
        "-c",
        'echo && exec "$@"',
        "sh",
        required(jdk_program(build)),
        *options,
        "-cp",
        java_classes(),
        "Drill",
    )
    assert tell(process, "Drill.refreshRates 1")
    return process


@pytest.mark.parametrize("build", ["8", "debian", "25"])
def test_a_cycle_of_monitors_is_one_deadlock_from_its_start(recorder, serve, build):
    """HotSpot wakes such waiters after 1, 8, 64 and 512 ms, and then every second."""
    process = start_drill(serve, build)
    recorder.settle()
    before_ns = time.time_ns()
    tell(process, "Drill.debit 0")
    tell(process, "Drill.settle 0")
    wait_until(
        lambda: len(ask(recorder, "stacks", f"--pid={process.pid}")["deadlocks"]) == 2, "both"
    )
    found_ns = time.time_ns()
    time.sleep(3.3)
    why = ask(recorder, "why", f"--pid={process.pid}", f"--since={time_word(before_ns)}")
    for answer in why, ask(recorder, "stacks", f"--pid={process.pid}"):
        cycles = {tuple(sorted(t["name"] for t in d["threads"])): d for d in answer["deadlocks"]}
        assert set(cycles) == {("credit", "debit"), ("buyer", "seller")}
        # Its first tries are too short to be recorded.
        assert all(before_ns < d["since_ns"] < found_ns + 1e9 for d in cycles.values()), cycles
    assert not [wait for wait in why["waits"] if wait["reason"] == "lock" and wait["total"] > 1e6]


def sleeps_of(pid, tid):
    status = Path(f"/proc/{pid}/task/{tid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.MULTILINE)[1])


def test_a_deadlock_goes_on_as_one_try_gives_way_to_the_next(recorder, serve):
    """The daemon is held with a query before it, until a try has just begun."""
    process = start_drill(serve, "debian")
    recorder.settle()
    words = f"--pid={process.pid}", f"--since={time_word(time.time_ns())}"
    tell(process, "Drill.debit 0")
    (deadlock,) = wait_until(lambda: ask(recorder, "stacks", words[0])["deadlocks"], "it is found")
    tids = [thread["tid"] for thread in deadlock["threads"]]
    time.sleep(1)
    for _ in range(3):
        os.kill(recorder.pid, signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            why = pool.submit(ask, recorder, "why", *words)
            try:
                time.sleep(0.2)
                for tid, before in [(tid, sleeps_of(process.pid, tid)) for tid in tids]:
                    while sleeps_of(process.pid, tid) == before:
                        time.sleep(0.001)
            finally:
                os.kill(recorder.pid, signal.SIGCONT)
        assert [deadlock["ongoing"] for deadlock in why.result()["deadlocks"]] == [True]


def stall_in_the_midst_of(recorder, serve, build, order, *options):
    """The one line for the time of that order, which must have all the workers."""
    java = required(jdk_program(build))
    process = serve(java, *options, "-cp", java_classes(), "Drill", "catalog")
    time.sleep(2)
    print(order, file=process.stdin, flush=True)
    fault = next(line for line in process.stdout if line.startswith("fault")).split()
    time.sleep(0.3)
    moment = time_word(int(fault[5]) + int(fault[6]) * 3 // 4)
    lines = ask(recorder, "why", f"--pid={process.pid}", f"--at={moment}")["stalls"]
    (line,) = [line for line in lines if line["reason"] not in ("runqueue", "throttled")]
    assert {t["name"] for t in line["threads"]} >= {"catalog-0", "catalog-1", "catalog-2"}
    return line


@pytest.mark.parametrize(
    "build, collector", [("8", "Parallel"), ("debian", "Serial"), ("25", "G1")]
)
def test_a_collection_is_one_stall_of_the_whole_process(recorder, serve, build, collector):
    line = stall_in_the_midst_of(
        recorder, serve, build, "java.lang.System.gc 0", f"-XX:+Use{collector}GC"
    )
    assert line["reason"] == "gc" and "java.lang.System.gc_[j]" in line["stack"]


@pytest.mark.parametrize("build", ["8", "debian"])
def test_so_is_another_safepoint_which_is_not_called_a_collection(recorder, serve, build):
    """With -Xbatch the loop is compiled in time, however busy the machine is."""
    line = stall_in_the_midst_of(
        recorder, serve, build, "Drill.delayDump 700", "-XX:+UseParallelGC", "-Xbatch"
    )
    assert (
        line["reason"] == "safepoint" and "java.lang.Thread.getAllStackTraces_[j]" in line["stack"]
    )


@pytest.mark.alone
@pytest.mark.unsanitized
def test_a_collection_does_not_speak_for_others_that_lack_the_same_cpu(recorder, serve):
    one_cpu = "taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))
    java = *one_cpu, jdk_program("debian"), "-XX:+UseG1GC", "-cp", java_classes(), "Drill"
    collector, other = serve(*java, "catalog"), serve(*java, "rates")
    time.sleep(2)
    since = f"--since={time_word(time.time_ns())}"
    print("java.lang.System.gc 0", file=collector.stdin, flush=True)
    time.sleep(0.1)
    hog = "chrt", "--fifo", "1", *one_cpu, "sh", "-c", "while :; do :; done"
    recorder.cgroup.start(["timeout", "0.4", *hog]).wait()
    next(line for line in collector.stdout if line.startswith("fault"))
    time.sleep(0.3)
    lines = [
        (line["reason"], {thread["pid"] for thread in line["threads"]})
        for line in ask(recorder, "stalls", since)["stalls"]
    ]
    assert [pids for reason, pids in lines if reason == "gc"] == [{collector.pid}], lines
    assert any(reason == "runqueue" and other.pid in pids for reason, pids in lines), lines


def test_a_pool_that_has_always_been_exhausted_is_brought_forward(recorder, serve):
    process = serve(*java_service(jdk_program("debian")))
    tell(process, "rest 0")
    tell(process, "exhaust 0")
    recorder.settle()
    time.sleep(4.5)
    waits = ask(recorder, "why", f"--pid={process.pid}", "--last=2s")["waits"]
    shown = {(t["name"], w["reason"]) for w in waits for t in w["threads"]}
    assert ("request", "condition") in shown
    assert not {name for name, _ in shown} & {"worker", "semaphore", "waiter", "joiner"}


@pytest.mark.alone
@pytest.mark.unsanitized
def test_the_holder_is_known_when_the_last_try_for_a_monitor_is_short():
    """The tries end after about 73 and 585 ms."""
    with Recorder() as recorder, Stage(recorder, runtimes=True) as stage:
        truth = stage.run(seed=1, count=3, kinds=["java-monitor"], lengths_ms=(610, 610))
        verdicts = judge(truth, ask(recorder, "stalls", *truth.range)["stalls"]).verdicts
    assert [verdict.details() for verdict in verdicts if verdict.outcome != RIGHT] == []

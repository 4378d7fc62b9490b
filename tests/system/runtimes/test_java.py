"""HotSpot's frames. No JVM has an option for lookback's sake."""

import json
import re
import subprocess
import time

import pytest
from interpreters import (
    assert_agreement,
    assert_share,
    assert_whole_and_named,
    gained,
    only,
    required,
    start,
    tell,
    warm_up,
    work,
)
from managed import SOURCES, java_service, javac_command, jdk_program
from recorder import HZ, Recorder, wait_until
from servers import QUIET
from weights import THREAD_ROOT, weight

pytestmark = pytest.mark.slow

MAIN = "--thread=java"
COLLECTORS = [
    pytest.param("debian", "G1", marks=pytest.mark.in_guests),
    *(("debian", collector) for collector in ("Parallel", "Z")),
    *(("8", collector) for collector in ("G1", "Parallel")),
    ("11", "G1"),
    ("21", "G1"),
    *(("25", collector) for collector in ("G1", "Parallel", "Z")),
]


def service(build="debian", *options):
    return java_service(required(jdk_program(build)), *options)


def methods(*names):
    """A pattern for these methods, each called by the one before."""
    return ";".join(re.escape(f"{name}_[j]") for name in names)


def main_work(recorder, process, line):
    return work(recorder, process, line, f"--pid={process.pid}", MAIN)


@pytest.mark.parametrize("build, collector", COLLECTORS)
def test_methods_have_their_shares_in_order_with_native_frames(recorder, serve, build, collector):
    process = serve(*service(build, f"-XX:+Use{collector}GC"))
    warm_up(recorder, process, "serve 0.2")
    stacks, (heavy, light) = main_work(recorder, process, f"serve {max(1, 500 / HZ)}")
    assert_whole_and_named(stacks)
    run = "Service.main", "Service.run", "Service.repeat", "Service$$Lambda.run", "Service.serve"
    root = f"{THREAD_ROOT};.*JavaMain;.*;JavaCalls::call_helper;{methods(*run)};"
    assert_share(stacks, root + methods("Service.heavy"), heavy / (heavy + light))
    jni = f"{methods('Service.bridge')};Java_Service_bridge;jni_CallStatic.*;JavaCalls::call_helper"
    assert_share(stacks, f"{root}{jni};{methods('Service.light')}", light / (heavy + light))
    assert "java" not in recorder.ask("folded", "--last=1h", f"--pid={process.pid}").stderr


@pytest.mark.parametrize("build, collector", COLLECTORS[1:] + [("debian", "G1")])
def test_short_calls_stubs_and_barriers_keep_their_callers(recorder, serve, build, collector):
    process = serve(*service(build, f"-XX:+Use{collector}GC", "-Xmx64m"))
    warm_up(recorder, process, "churn 0.1")
    stacks, _ = main_work(recorder, process, "churn 1.5")
    assert_whole_and_named(stacks)
    run = methods("Service.main", "Service.run", "Service.repeat")
    whole = only(stacks, f"^java{THREAD_ROOT};.*HashMap")
    assert (
        weight(whole, f"{run};{methods('Service$$Lambda.run', 'Service.churn')};")
        == weight(whole)
        > 0
    )


@pytest.mark.parametrize("build", ["11", "debian", "25"])
def test_the_vms_assembly_for_cryptography_keeps_its_callers(recorder, serve, build):
    process = serve(*service(build))
    tell(process, "encrypt 1.5")
    recorder.settle()
    stacks, _ = main_work(recorder, process, "encrypt 1")
    assert_whole_and_named(stacks)
    hashing = only(stacks, rf"^java{THREAD_ROOT};.*DigestBase.*;StubRoutines")
    called = methods("Service.encrypt", "java.security.MessageDigest.digest")
    assert weight(hashing, called) == weight(hashing) > 0, hashing


@pytest.mark.parametrize("build", ["8", "debian", "25"])
def test_a_class_that_takes_the_place_of_an_unloaded_one_has_its_own_name(recorder, serve, build):
    """Each class is run by a thread of its name."""
    process = serve(*service(build))
    warm_up(recorder, process, "serve 0.2")
    stacks, _ = work(recorder, process, "reload 1", f"--pid={process.pid}", "--by=thread")
    found = {frozenset(re.findall(r"\bPlugin\d+", s)) for s in only(stacks, r"Plugin\d+\.work")}
    assert found == {frozenset([f"Plugin{n}"]) for n in range(10, 20)}


def test_annotate_has_the_lines_of_a_method(recorder, serve):
    process = serve(*service())
    warm_up(recorder, process, "serve 0.2")
    tell(process, "serve 0.5")
    words = "--last=1h", f"--pid={process.pid}", f"--source-dir={SOURCES}", "Service.heavy"
    hottest = max(
        re.findall(r"(\d+)(?:\.\d+)?% (.*)", recorder.query("annotate", *words)),
        key=lambda row: int(row[0]),
    )
    assert "// heavy line" in hottest[1]


def test_page_faults_have_their_methods(recorder, serve):
    process = serve(*service())
    warm_up(recorder, process, "serve 0.1")
    stacks, _ = work(recorder, process, "churn 0.7", f"--pid={process.pid}", MAIN, "--kind=faults")
    assert weight(stacks, methods("Service.churn")) > weight(stacks) / 2, stacks


def test_a_jvm_that_was_slow_to_start_has_its_methods_in_the_first_answer(tmp_path):
    """By then the daemon tries to read its layout only every few seconds."""
    pause = tmp_path / "pause"
    options = "-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup"
    command = java_service(jdk_program("debian"), *options, f"-XX:PauseAtStartupFile={pause}")
    with Recorder() as recorder:
        process = start(recorder, command)
        wait_until(pause.exists, "it pauses")
        recorder.settle()
        time.sleep(2.7)
        pause.unlink()
        process.stdout.readline()
        recorder.settle()
        assert "java.lang.ref." in recorder.query("stacks", f"--pid={process.pid}")


def test_a_jvm_that_is_older_than_the_daemon_in_a_container_is_named_after_its_exit():
    recorder = Recorder(frequency=HZ)
    process = start(recorder, ["unshare", "--mount", "--pid", "--fork", "--mount-proc", *service()])
    assert process.stdout.readline() and tell(process, "serve 0.5")
    with recorder:
        recorder.settle()
        asleep = "java.io.BufferedReader.readLine_[j]\n    Service.main_[j]"
        wait_until(lambda: asleep in recorder.query("stacks", MAIN), "its sleep is named")
        stacks = gained(recorder, lambda: process.communicate("serve 1\n"), "--comm=Service", MAIN)
        assert not recorder.status()["runtimes"]["perf_maps"]
    assert weight(stacks, methods("Service.serve", "Service.heavy")) > weight(stacks) / 2, stacks


# A program that was not written for this


@pytest.mark.parametrize("build", ["8", "debian", "25"])
def test_the_stacks_of_javac_are_whole_and_named(recorder, tmp_path, build):
    javac = required(jdk_program(build, "javac"))
    recorder.introduce([javac, "-d", tmp_path, SOURCES / "Drill.java"])
    process = recorder.cgroup.start(required(javac_command(javac, tmp_path)), **QUIET)
    assert process.wait() == 0
    stacks = recorder.folded(f"--pid={process.pid}", "--thread=javac")
    assert_whole_and_named(stacks)
    attribute = methods(
        *(f"com.sun.tools.javac.{m}" for m in ("main.JavaCompiler.attribute", "comp.Attr.attrib"))
    )
    assert weight(stacks, attribute) > weight(stacks) / 5


def jfr_samples(recording):
    command = [
        "jfr",
        "print",
        "--json",
        "--stack-depth",
        "1000",
        "--events",
        "ExecutionSample",
        recording,
    ]
    for event in json.loads(subprocess.check_output(command))["recording"]["events"]:
        called = [frame["method"] for frame in event["values"]["stackTrace"]["frames"]]
        yield [f"{m['type']['name'].replace('/', '.')}.{m['name']}" for m in called]


def test_hot_methods_agree_with_the_flight_recorder(recorder, serve, tmp_path):
    """It samples only threads that run Java's code, and has other names for lambdas' classes. It
    misses the time in those classes themselves, which perf finds: they are all prologue and
    epilogue."""
    options = f"filename={tmp_path}/own.jfr,jdk.ExecutionSample#period=1ms"
    process = serve(
        *service("debian", f"-XX:StartFlightRecording={options}", "-Xlog:jfr+startup=off")
    )
    warm_up(recorder, process, "churn 0.1")
    process.communicate("churn 1.5\nserve 1.5\n")
    stacks = only(
        recorder.folded(f"--pid={process.pid}", MAIN, "--count=samples"),
        r"\.[^;]*_\[j\](;[^;]*_\[k\])*$",
    )
    ours = [re.findall(r"([^;]+)_\[j\]", s)[::-1] for s, n in stacks.items() for _ in range(n)]
    ours = [sample for sample in ours if "$$Lambda" not in sample[0]]
    theirs = list(jfr_samples(tmp_path / "own.jfr"))
    for job in "Service.churn", "Service.serve":
        pair = [
            [{f"self {s[0]}", *(m for m in s if "$$Lambda" not in m)} for s in each if job in s]
            for each in (ours, theirs)
        ]
        assert_agreement(*pair)

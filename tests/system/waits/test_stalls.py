"""`stalls` and `why --at`, against the times that workloads log themselves. Other work on the
machine can stall any thread for want of a CPU, so no test says that there is no such stall."""

import contextlib
import os
import re
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from drill_judge import CPU_WAITS, RIGHT, describe, ids, judge, span
from drills import HISTORY_S, KINDS, NS_PER_MS, Stage, time_range, time_word
from paths import PROGRAMS, ROOT
from recorder import Recorder
from servers import QUIET, Redis
from watching import FIRST, ask
from weights import sampling_error, weight

# What lookback promises: any time to 10 ms, and a stall's start to 20 ms and its length to 10%.
PRECISION_NS = 10 * NS_PER_MS
START_ERROR_NS = 20 * NS_PER_MS
LENGTH_ERROR = 0.1
DEFAULT_SAMPLE_US = 1e6 / 98.618
WINDOW_S = 10


def stalls_at(lines, tid, ns):
    return [line for line in lines if tid in ids(line) and span(line)[0] <= ns <= span(line)[1]]


def why_at(recorder, ns, *selection):
    return ask(recorder, "why", "--at", time_word(ns), *selection)["stalls"]


# Drills


def drills(test):
    """Their hogs would starve the tests beside them, and those tests' workloads their culprits."""
    return pytest.mark.alone(pytest.mark.unsanitized(test))


def run_drill(runtimes):
    """One fault of each kind. The workload has ended by the time of the questions."""
    with Recorder() as recorder:
        with Stage(recorder, runtimes) as stage:
            kinds = [name for name in stage.kinds if (KINDS[name].needs == "runtimes") == runtimes]
            truth = stage.run(seed=1, count=len(kinds), kinds=kinds, lengths_ms=(400, 800))
        lines = ask(recorder, "stalls", *truth.range)["stalls"]
        yield SimpleNamespace(
            recorder=recorder, kinds=kinds, truth=truth, lines=lines, judgement=judge(truth, lines)
        )


@pytest.fixture(scope="module")
def native_drill():
    yield from run_drill(runtimes=False)


@pytest.fixture(scope="module")
def runtimes_drill():
    yield from run_drill(runtimes=True)


@pytest.fixture
def drill(request):
    """The one that has the kind of fault that the test is about."""
    name = request.getfixturevalue("name") if "name" in request.fixturenames else "pipe"
    return request.getfixturevalue(
        "runtimes_drill" if KINDS[name].needs == "runtimes" else "native_drill"
    )


def verdict_on(name, drill, judgement):
    if name not in drill.kinds:
        pytest.skip(f"this host does not allow a fault that needs {KINDS[name].needs}")
    (verdict,) = [verdict for verdict in judgement.verdicts if verdict.fault.kind == name]
    return verdict


def each_kind(names_wanted):
    by_need = {"": [], "runtimes": [pytest.mark.slow]}
    marks = {name: by_need.get(KINDS[name].needs, [pytest.mark.may_skip]) for name in names_wanted}
    return pytest.mark.parametrize("name", [pytest.param(n, marks=m) for n, m in marks.items()])


@each_kind(KINDS)
@drills
def test_a_fault_is_listed_with_its_cause(drill, name):
    verdict = verdict_on(name, drill, drill.judgement)
    assert verdict.outcome == RIGHT, verdict.details()


@each_kind(KINDS)
@drills
def test_why_explains_the_moment_of_a_fault(drill, name):
    fault = verdict_on(name, drill, drill.judgement).fault
    longest = max(fault.stalls, key=lambda stall: stall.length_ns)
    lines = why_at(drill.recorder, longest.start_ns + longest.length_ns // 2)
    verdict = verdict_on(name, drill, judge(drill.truth, lines))
    assert verdict.outcome == RIGHT, verdict.details()


@each_kind(
    ["mutex-computing", "mutex-sleeping", "flock", "sigstop", "pipe", "java-monitor", "java-gc"]
)
@drills
def test_threads_that_stalled_together_are_one_line(drill, name):
    verdict = verdict_on(name, drill, drill.judgement)
    assert len(verdict.lines) == 1, verdict.details()
    assert ids(verdict.lines[0]) >= {stall.tid for stall in verdict.fault.stalls}


@drills
def test_stalls_are_in_order_of_time(drill):
    starts = [line["start_ns"] for line in drill.lines]
    assert len(starts) >= len(drill.kinds) and starts == sorted(starts)


@drills
def test_long_sleeps_and_a_batch_job_are_not_stalls(drill):
    for name in "napper", "idle-loop", "periodic", "batch":
        assert drill.recorder.folded("--kind=wall", f"--thread={name}", *drill.truth.range)
    unfounded = [line for line in drill.judgement.stray if line["reason"] not in CPU_WAITS]
    assert not [describe(line) for line in unfounded]


@drills
def test_a_cpu_shortage_is_not_blamed_on_a_process_that_started_after_it():
    """The latecomer uses three times as much of the same CPU, in the same window."""
    with Recorder() as recorder, Stage(recorder) as stage:
        # The two take under three seconds, and windows end at multiples of their length.
        if (left_s := WINDOW_S - time.time() % WINDOW_S) < 3:
            time.sleep(left_s)
        truth = stage.run(seed=1, count=1, kinds=["ordinary-hogs"], lengths_ms=(400, 400))
        latecomer = stage.start("hog", "latecomer", 1, 1200, cpu=stage.cpus[-1])
        assert stage.processes["latecomer"].wait() == 0
        assert recorder.folded(f"--pid={latecomer}")
        fault, whole = truth.faults[-1], time_range(truth.start_ns, time.time_ns())
        answers = [
            ask(recorder, "stalls", "--comm=encoder", *whole)["stalls"],
            why_at(recorder, (fault.start_ns + fault.end_ns) // 2, "--comm=encoder"),
        ]
    for lines in answers:
        verdict = judge(truth, lines).verdicts[-1]
        assert verdict.outcome == RIGHT, verdict.details()
        users = [user for line in verdict.lines for user in line["cpus"]["users"]]
        assert not any(latecomer in ids(user, "pid") for user in users), verdict.details()


# Stock programs

KEY_LENGTH = 1000
# It matches no key, and takes a time in proportion to their number to find that out.
SLOW_PATTERN = "*" + "a" * 200 + "b"
SLOW_US = 400_000
REDIS_LOADS = {"one connection": ["-c", "1"], "saturated": ["-c", "50", "-P", "32"]}


def redis_cli(redis, *words):
    command = ["redis-cli", "-h", "127.0.0.1", "-p", str(redis.port), *map(str, words)]
    return subprocess.check_output(command, text=True).split()


def add_keys(redis, first, last):
    script = "for i = ARGV[1], ARGV[2] do redis.call('set', string.rep('a', ARGV[3]) .. i, 1) end"
    redis_cli(redis, "eval", script, 0, first, last, KEY_LENGTH)


def run_keys(redis):
    """Gives the times of the request and of the reply, and the microseconds in redis's own log."""
    with socket.create_connection(("127.0.0.1", redis.port)) as connection:
        sent_ns = time.time_ns()
        connection.sendall(f"KEYS {SLOW_PATTERN}\r\n".encode())
        assert connection.recv(16) == b"*0\r\n"
        answered_ns = time.time_ns()
    log = redis_cli(redis, "slowlog", "get", 128)
    return sent_ns, answered_ns, int(log[log.index("KEYS") - 1])


def queued_ns(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1])


@pytest.fixture(scope="module", params=REDIS_LOADS)
def slow_keys(request):
    """The command began between `earliest_ns` and `latest_ns`."""
    with contextlib.ExitStack() as stack:
        recorder = stack.enter_context(contextlib.closing(Recorder()))
        redis = stack.enter_context(contextlib.closing(Redis(recorder.cgroup)))
        pid = redis.process.pid
        os.setpriority(os.PRIO_PROCESS, pid, -20)
        # The trials come before the daemon, so that its recording has only one slow command.
        redis_cli(redis, "config", "set", "slowlog-log-slower-than", 1000)
        add_keys(redis, 1, trial_keys := 100)
        trial_us = min(run_keys(redis)[2] for _ in range(3))
        add_keys(redis, 1, trial_keys * SLOW_US // trial_us)
        address = ["-h", "127.0.0.1", "-p", str(redis.port)]
        gets = ["-t", "get", "-n", "2000000000", *REDIS_LOADS[request.param]]
        load = recorder.cgroup.start([*FIRST, "redis-benchmark", *address, *gets], **QUIET)
        recorder.start()
        recorder.settle()
        # Only samples show that a saturated loop polls, and one in a hundred is in its poll.
        time.sleep(WINDOW_S if request.param == "saturated" else HISTORY_S)
        before_ns = queued_ns(pid)
        sent_ns, answered_ns, length_us = run_keys(redis)
        queued_us = (queued_ns(pid) - before_ns) / 1000
        time.sleep(1)
        assert load.poll() is None
        whole = time_range(sent_ns - 60 * 10**9, time.time_ns())
        load.kill()
        yield SimpleNamespace(
            recorder=recorder,
            pid=pid,
            whole=whole,
            earliest_ns=sent_ns,
            latest_ns=answered_ns - length_us * 1000,
            middle_ns=(sent_ns + answered_ns) // 2,
            length_us=length_us,
            queued_us=queued_us,
        )


@pytest.mark.slow
def test_one_slow_redis_command_is_found_in_the_whole_recording(slow_keys):
    keys = slow_keys
    lines = ask(keys.recorder, "stalls", *keys.whole)["stalls"]
    (line,) = stalls_at(lines, keys.pid, keys.middle_ns)
    assert keys.earliest_ns - START_ERROR_NS <= line["start_ns"] <= keys.latest_ns + START_ERROR_NS
    assert line["duration_us"] == pytest.approx(keys.length_us, rel=LENGTH_ERROR)
    assert "keysCommand" in line["stack"] and not line["ongoing"]


@pytest.mark.slow
def test_why_names_the_function_of_the_slow_redis_command(slow_keys):
    keys = slow_keys
    (line,) = stalls_at(why_at(keys.recorder, keys.middle_ns), keys.pid, keys.middle_ns)
    assert "keysCommand" in line["stack"]
    assert "keysCommand" in keys.recorder.query("why", "--at", time_word(keys.middle_ns))
    (worst,) = ask(keys.recorder, "why", f"--tid={keys.pid}", *keys.whole)["stalls"]
    starved = worst["reason"] in CPU_WAITS and worst["duration_us"] > line["duration_us"]
    assert "keysCommand" in worst["stack"] or starved, describe(worst)


@pytest.mark.slow
def test_a_range_of_just_the_slow_redis_command_holds_only_its_samples(slow_keys):
    keys = slow_keys
    since_ns = keys.latest_ns + PRECISION_NS
    until_ns = keys.earliest_ns + keys.length_us * 1000 - PRECISION_NS
    stacks = keys.recorder.folded(f"--tid={keys.pid}", *time_range(since_ns, until_ns))
    assert weight(stacks, ";keysCommand") == weight(stacks) > 0, stacks
    range_us = (until_ns - since_ns) / 1000
    error_us = sampling_error(range_us, DEFAULT_SAMPLE_US)
    assert range_us - keys.queued_us - error_us <= weight(stacks) <= range_us + error_us


def node_stalls(job):
    """Gives the loop's stalls in the middle of the job, and the job's start and length."""
    command = [*FIRST, "node", ROOT / "tests/programs/runtimes/blocked_loop.js"]
    with Recorder() as recorder:
        node = recorder.cgroup.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert node.stdout.readline()
        recorder.settle()
        time.sleep(HISTORY_S)
        os.write(node.stdin.fileno(), f"{job} 700\n".encode())
        start_ms, length_ms = map(int, node.stdout.readline().split())
        time.sleep(0.5)
        assert recorder.folded(f"--tid={node.pid}")
        lines = ask(recorder, "stalls", "--last=1h")["stalls"]
    return stalls_at(lines, node.pid, (start_ms + length_ms // 2) * NS_PER_MS), start_ms, length_ms


@pytest.mark.alone
@pytest.mark.parametrize("job", ["computing", "allocating"])
def test_a_node_event_loop_that_is_blocked_once(job):
    """Other tests' workloads have its priority, and samples miss a thread that shares its CPU."""
    (line,), start_ms, length_ms = node_stalls(job)
    assert line["start_ns"] == pytest.approx(start_ms * NS_PER_MS, abs=START_ERROR_NS)
    assert line["duration_us"] == pytest.approx(length_ms * 1000, rel=LENGTH_ERROR)
    assert line["reason"] in (None, "runqueue") and "uv_run" in line["stack"], describe(line)


def test_a_busy_node_event_loop_that_keeps_returning_to_its_poll_is_not_blocked():
    lines, _, _ = node_stalls("yielding")
    assert not [describe(line) for line in lines if line["reason"] not in CPU_WAITS]


# Busy threads


def test_the_long_waits_of_a_thread_with_a_raised_threshold_are_exact():
    lengths_ms = [60, 300, 80, 200, 110, 150]
    with Recorder(wait_budget=1) as recorder:
        recorder.cgroup.run([PROGRAMS / "hiccups", "100"])
        recorder.settle()
        command = [*FIRST, PROGRAMS / "hiccups", "4000", *map(str, lengths_ms)]
        process = recorder.cgroup.start(command, stdout=subprocess.PIPE, text=True)
        *slow_calls, short_calls = process.communicate()[0].splitlines()
        assert len(slow_calls) == len(lengths_ms) and int(short_calls) > 20_000
        client = f"--tid={process.pid}"
        note = recorder.ask("folded", "--kind=offcpu", "--last=1h", client).stderr
        assert re.search(r"\b(320|640)(\.0)?ms", note), note

        lines = ask(recorder, "stalls", "--min=50ms", "--last=1h", client)["stalls"]
        for call in slow_calls:
            start_ns, end_ns, blocked_ns = map(int, call.split())
            around = time_range(start_ns - 2 * PRECISION_NS, end_ns + 2 * PRECISION_NS)
            stacks = recorder.folded("--reason=pipe", "--match=^slow_call$", client, *around)
            assert weight(stacks) * 1000 == pytest.approx(blocked_ns, abs=PRECISION_NS), stacks
            listed = [line for line in lines if start_ns < sum(span(line)) // 2 < end_ns]
            (line,) = [line for line in listed if line["reason"] == "pipe"]
            assert blocked_ns - PRECISION_NS <= line["duration_us"] * 1000
            assert line["duration_us"] * 1000 <= end_ns - start_ns + PRECISION_NS

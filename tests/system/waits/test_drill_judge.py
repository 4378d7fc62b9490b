"""The judge of the drills, on lines that are made by hand."""

import pytest
from drill_judge import FALSE, MISSED, RIGHT, judge
from drills import NS_PER_MS, Event, Truth

CULPRIT, VICTIM, SECOND_VICTIM, BYSTANDER = 10, 20, 21, 30
START_MS, LENGTH_MS = 5000, 500


def event(what, tid, process, start_ms=START_MS, length_ms=LENGTH_MS):
    return Event(what, tid, tid, process, process, start_ms * NS_PER_MS, length_ms * NS_PER_MS, 0)


def truth_of(kind, *events, culprit=CULPRIT):
    return Truth(0, 10**10, 10**10, [(kind, event("fault", culprit, "culprit"))], list(events))


def threads(*tids):
    return {"threads": [{"pid": tid, "tid": tid, "comm": "a", "name": "a"} for tid in tids]}


def line(reason, tids=(VICTIM,), start_ms=START_MS, **fields):
    times = {"start_ns": start_ms * NS_PER_MS, "duration_us": LENGTH_MS * 1000}
    empty = {"frames": [], "stack": [], "chain": []}
    return {"reason": reason, **times, **threads(*tids), **empty, **fields}


def step(*tids, reason="sleep", function="copy_snapshot"):
    activity = function and {"reason": reason, "frames": [], "stack": [function]}
    return {"link": "waker" if tids else "timer", **threads(*tids), "activity": activity}


def cpus(*pids, **fields):
    return {"users": [{"cpus": 1.0, **threads(pid)} for pid in pids], **fields}


def outcome(truth, *lines):
    (verdict,) = judge(truth, lines).verdicts
    assert verdict.details()
    return verdict.outcome


@pytest.mark.parametrize(
    "lines, expected",
    [
        ([line("lock", chain=[step(CULPRIT), step()])], RIGHT),
        ([line("lock", [VICTIM, CULPRIT], chain=[step(CULPRIT)])], RIGHT),
        ([], MISSED),
        ([line("lock")], MISSED),
        ([line("lock", chain=[step(CULPRIT, function=None)])], MISSED),
        ([line("lock", start_ms=6000, chain=[step(CULPRIT)])], MISSED),
        ([line("sleep", [CULPRIT], stack=["copy_snapshot"])], MISSED),
        ([line("pipe", chain=[step(CULPRIT)])], FALSE),
        ([line("lock", chain=[step()])], FALSE),
        ([line("lock", chain=[step(BYSTANDER)])], FALSE),
        ([line("lock", chain=[step(CULPRIT), step(BYSTANDER)])], FALSE),
        ([line("lock", chain=[step(CULPRIT, reason=None)])], FALSE),
        ([line("lock", chain=[step(CULPRIT, function="await_confirmation")])], FALSE),
        ([line("lock", [VICTIM, BYSTANDER], chain=[step(CULPRIT)])], FALSE),
        ([line("lock", chain=[step(CULPRIT)]), line("lock", chain=[step(BYSTANDER)])], FALSE),
    ],
)
def test_a_held_lock(lines, expected):
    assert outcome(truth_of("flock", event("stall", VICTIM, "clerk")), *lines) == expected


def test_every_victim_must_be_listed():
    truth = truth_of("flock", *(event("stall", tid, "clerk") for tid in (VICTIM, SECOND_VICTIM)))
    assert outcome(truth, line("lock", chain=[step(CULPRIT)])) == MISSED
    assert outcome(truth, line("lock", [VICTIM, SECOND_VICTIM], chain=[step(CULPRIT)])) == RIGHT


def test_a_hog_must_be_the_first_user_of_the_cpus():
    truth = truth_of("ordinary-hogs", event("stall", VICTIM, "encoder"))
    assert outcome(truth, line("runqueue", cpus=cpus(CULPRIT, BYSTANDER))) == RIGHT
    assert outcome(truth, line("runqueue", cpus=cpus(BYSTANDER, CULPRIT))) == FALSE
    assert outcome(truth, line("runqueue", cpus=cpus())) == MISSED


def test_a_quota_must_have_its_cgroup():
    truth = truth_of("quota", event("stall", VICTIM, "tenant"))
    assert outcome(truth, line("throttled", cpus=cpus(CULPRIT, cgroup="/a/limited"))) == RIGHT
    assert outcome(truth, line("throttled", cpus=cpus(BYSTANDER, cgroup="/a/limited"))) == FALSE
    assert outcome(truth, line("throttled", cpus=cpus(CULPRIT, cgroup="/a"))) == FALSE
    assert outcome(truth, line("runqueue", cpus=cpus(CULPRIT))) == FALSE


def test_a_blocked_loop_must_have_its_function():
    truth = truth_of("loop-computing", event("stall", VICTIM, "reactor"), culprit=VICTIM)
    assert outcome(truth, line(None, stack=["render_report"])) == RIGHT
    assert outcome(truth, line(None, stack=["handle_request"])) == FALSE
    assert outcome(truth, line("runqueue", stack=["render_report"])) == FALSE


def test_a_line_without_a_fault_is_stray_unless_its_thread_logged_it():
    truth = truth_of("flock", event("stall", VICTIM, "clerk", start_ms=8000))
    logged, unlogged = line("runqueue", start_ms=8000), line("sleep", [BYSTANDER], start_ms=8000)
    judgement = judge(truth, [logged, unlogged])
    assert (judgement.unplanned, judgement.stray) == ([logged], [unlogged])
    assert not judgement.verdicts

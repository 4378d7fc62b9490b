"""Compares the lines of `lookback stalls --json` with the truth of a drill.

A fault is right if lines name its victims, its reason and its cause; false if any line about it
names something wrong; and otherwise missed, which includes a line whose chain ends too soon.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Callable, Sequence

from drills import KINDS, LIMITED, SHORTEST_NS, Fault, Kind, Truth

RIGHT, MISSED, FALSE = "right", "missed", "false"
CPU_WAITS = ("runqueue", "throttled")
JVM_THREADS = (
    "VM |GC Thread|G1 |C[12] Compiler|Monitor Deflati|Sweeper thread|Service Thread|"
    "Common-Cleaner|Reference Handl|Finalizer"
)

Line = dict[str, Any]
# An outcome, and why it is not RIGHT.
Finding = tuple[str, str]


@dataclass
class Verdict:
    fault: Fault
    lines: list[Line] = field(default_factory=list)
    outcome: str = MISSED
    explanation: str = "no line is about it"

    def details(self) -> str:
        fault, cause = self.fault, self.fault.cause
        text = [
            f"{self.outcome}: {fault.kind}: {self.explanation}",
            f"  caused by {cause.thread}/{cause.tid} {when(cause.start_ns, cause.length_ns)}",
            *(f"  {s.thread}/{s.tid} logged {when(s.start_ns, s.length_ns)}" for s in fault.stalls),
            *(f"  listed: {describe(line)}" for line in self.lines),
        ]
        return "\n".join(text)


@dataclass
class Judgement:
    verdicts: list[Verdict]
    # Lines for stalls that threads did log, with no fault planted: the machine had other work.
    unplanned: list[Line] = field(default_factory=list)
    # Lines that match neither a fault nor any thread's log.
    stray: list[Line] = field(default_factory=list)


def span(line: Line) -> tuple[int, int]:
    return line["start_ns"], line["start_ns"] + line["duration_us"] * 1000


def ids(holder: Line, key: str = "tid") -> set[int]:
    return {thread[key] for thread in holder["threads"]}


def when(start_ns: int, length_ns: int) -> str:
    return f"@{start_ns / 1e9:.3f} for {length_ns / 1e6:.0f} ms"


def describe(line: Line) -> str:
    def who(holder: Line) -> str:
        return ", ".join(f"{thread['name']}/{thread['tid']}" for thread in holder["threads"][:6])

    parts = [
        when(line["start_ns"], line["duration_us"] * 1000),
        f"{line['reason'] or 'run'} of {who(line)} in {line['frames']}",
    ]
    if target := line.get("target"):
        parts.append(f"on {target}")
    for step in line["chain"]:
        activity = step["activity"]
        doing = f", {activity['reason'] or 'running'} in {activity['frames']}" if activity else ""
        parts.append(f"{step['link']} {who(step)}{doing}")
    if cpus := line.get("cpus"):
        users = [f"{user['cpus']:.2f} {who(user)}" for user in cpus["users"]]
        parts.append(f"CPUs {cpus.get('cgroup', '')} {json.dumps(users)}")
    return "; ".join(parts)


def is_reason(found: str | None, wanted: str | None, fault: Fault) -> bool:
    """A culprit that computes may really have spent much of the time behind other work."""
    crowded = fault.cause.queued_ns > fault.cause.length_ns / 3
    return found == wanted or (wanted is None and found == "runqueue" and crowded)


def check_function(kind: Kind, stack: Sequence[str]) -> Finding:
    if kind.function in stack or f"{kind.function}_[j]" in stack:
        return RIGHT, ""
    return MISSED if not stack or "[truncated]" in stack else FALSE, f"not in {kind.function}"


def check_stack(kind: Kind, fault: Fault, line: Line) -> Finding:
    """The victim is its own culprit."""
    if any(ids(step) - {fault.cause.tid} for step in line["chain"]):
        return FALSE, "another thread is blamed"
    return check_function(kind, line["stack"])


def check_waker(kind: Kind, fault: Fault, line: Line) -> Finding:
    if not line["chain"]:
        return MISSED, "the chain is empty"
    if ids(line["chain"][0]) != {fault.cause.tid}:
        return FALSE, f"the chain does not start with {kind.culprit} alone"
    return RIGHT, ""


def check_chain(kind: Kind, fault: Fault, line: Line) -> Finding:
    if (finding := check_waker(kind, fault, line))[0] != RIGHT:
        return finding
    if not (activity := line["chain"][0]["activity"]):
        return MISSED, "the chain does not say what the culprit did"
    if not is_reason(activity["reason"], kind.activity, fault):
        return FALSE, f"the culprit's activity is not {kind.activity or 'running'}"
    if any(ids(step) for step in line["chain"][1:]):
        return FALSE, "the chain goes on to another thread"
    return check_function(kind, activity["stack"])


def check_cpus(kind: Kind, fault: Fault, line: Line) -> Finding:
    """A reader takes the first user of the CPUs for the cause."""
    if not (users := (line.get("cpus") or {}).get("users")):
        return MISSED, "no user of the CPUs is named"
    if fault.cause.pid not in ids(users[0], "pid"):
        return FALSE, f"the first user of the CPUs is not {kind.culprit}"
    return RIGHT, ""


def check_cgroup(kind: Kind, fault: Fault, line: Line) -> Finding:
    if not (cgroup := (line.get("cpus") or {}).get("cgroup")):
        return MISSED, "no cgroup is named"
    if not cgroup.endswith(f"/{LIMITED}"):
        return FALSE, f"the cgroup is not {LIMITED}"
    members = {fault.cause.pid, *(stall.pid for stall in fault.stalls)}
    if any(not ids(user, "pid") & members for user in line["cpus"]["users"]):
        return FALSE, "a process outside the cgroup is said to have used its quota"
    return RIGHT, ""


def check_target(kind: Kind, fault: Fault, line: Line) -> Finding:
    """The culprit is outside the recording."""
    if any(ids(step) for step in line["chain"]):
        return FALSE, "a recorded thread is blamed"
    if line["target"] != fault.cause.target:
        return FALSE if line["target"] else MISSED, f"the target is not {fault.cause.target}"
    return RIGHT, ""


def check_collector(kind: Kind, fault: Fault, line: Line) -> Finding:
    """Only the JVM's own threads are on the chain, and the stack is that of who asked for it."""
    names = [thread["name"] for step in line["chain"] for thread in step["threads"]]
    if not names:
        return MISSED, "the chain is empty"
    if names[0] != "VM Thread" or not all(re.match(JVM_THREADS, name) for name in names):
        return FALSE, "a thread of the program is blamed"
    return check_function(kind, line["stack"])


def check_child(kind: Kind, fault: Fault, line: Line) -> Finding:
    """The victim has started a shell, which sleeps."""
    if any(t["name"] not in ("sh", "sleep") for step in line["chain"] for t in step["threads"]):
        return FALSE, "a thread other than its child is blamed"
    return check_function(kind, line["stack"])


CHECKS: dict[str, Callable[[Kind, Fault, Line], Finding]] = {
    "stack": check_stack,
    "waker": check_waker,
    "chain": check_chain,
    "cpus": check_cpus,
    "cgroup": check_cgroup,
    "target": check_target,
    "collector": check_collector,
    "child": check_child,
}


def logged_by(truth: Truth, line: Line, share: float) -> set[int]:
    """The line's threads whose own logs have stalls in more than that share of it."""
    start_ns, end_ns = span(line)
    logged = dict.fromkeys(ids(line), 0)
    for event in truth.events:
        if event.type == "stall" and event.tid in logged:
            logged[event.tid] += event.overlap_ns(start_ns, end_ns)
    return {tid for tid, ns in logged.items() if ns > share * (end_ns - start_ns)}


def is_about(fault: Fault, line: Line) -> bool:
    """It has a victim or the culprit, and overlaps half of the shorter of the two."""
    start_ns, end_ns = span(line)
    overlap_ns = min(end_ns, fault.end_ns) - max(start_ns, fault.start_ns)
    if 2 * overlap_ns < min(end_ns - start_ns, fault.end_ns - fault.start_ns):
        return False
    kind = KINDS[fault.kind]
    if ids(line) & {stall.tid for stall in fault.stalls}:
        return True
    if kind.reason in CPU_WAITS:  # A hog has many threads, and delays others besides its victim.
        return fault.cause.pid in ids(line, "pid") or check_cpus(kind, fault, line)[0] == RIGHT
    return fault.cause.tid in ids(line)


def check_line(truth: Truth, fault: Fault, line: Line) -> Finding:
    kind, victims = KINDS[fault.kind], {stall.tid for stall in fault.stalls}
    on_cpu = kind.reason in CPU_WAITS
    if not ids(line) & victims:
        if on_cpu or kind.function in line["stack"]:
            return MISSED, "no victim is listed"
        return FALSE, f"the culprit is listed, and not in {kind.function}"
    if not is_reason(line["reason"], kind.reason, fault):
        return FALSE, f"the reason is not {kind.reason or 'a run'}"
    stalled = logged_by(truth, line, 0) | {fault.cause.tid}
    for thread in line["threads"]:
        # Neither a hog nor the batch job logs its waits for a CPU.
        unlogged = thread["pid"] == fault.cause.pid or thread["name"] == "batch"
        # Nor do a runtime's own threads. In a collection, a JVM's also wait for each other's CPUs.
        unlogged |= thread["comm"] == "node" and thread["tid"] != thread["pid"]
        of_jvm = re.match(JVM_THREADS, thread["name"]) and (on_cpu or kind.evidence == "collector")
        if thread["tid"] not in stalled and not (on_cpu and unlogged) and not of_jvm:
            return FALSE, f"{thread['name']}/{thread['tid']} did not stall"
    return CHECKS[kind.evidence](kind, fault, line)


def decide(truth: Truth, verdict: Verdict) -> None:
    fault = verdict.fault
    findings = [check_line(truth, fault, line) for line in verdict.lines]
    if findings:
        rank = [FALSE, RIGHT, MISSED].index
        verdict.outcome, verdict.explanation = min(findings, key=lambda found: rank(found[0]))
    # A victim that stalled for about the shortest time listed may be on either side of it.
    expected = {stall.tid for stall in fault.stalls if stall.length_ns > 1.2 * SHORTEST_NS}
    absent = expected.difference(*map(ids, verdict.lines))
    if verdict.outcome == RIGHT and absent:
        verdict.outcome, verdict.explanation = MISSED, f"the victims {sorted(absent)} are absent"


def judge(truth: Truth, lines: Sequence[Line]) -> Judgement:
    """A fault that was too short to count has a verdict only if that is FALSE."""
    verdicts = [Verdict(fault) for fault in truth.faults]
    judgement = Judgement([])
    for line in lines:
        if about := [verdict for verdict in verdicts if is_about(verdict.fault, line)]:
            for verdict in about:
                verdict.lines.append(line)
        elif logged_by(truth, line, 0.5):
            judgement.unplanned.append(line)
        else:
            judgement.stray.append(line)
    for verdict in verdicts:
        decide(truth, verdict)
    judgement.verdicts = [v for v in verdicts if v.fault.counts or v.outcome == FALSE]
    return judgement

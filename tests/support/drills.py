"""Plants faults at seeded random times among the steady load of tests/programs/drill.c.

    with Recorder() as recorder, Stage(recorder) as stage:
        truth = stage.run(seed=1, count=100)

drill_judge.py compares that truth with what `lookback stalls` lists. A new kind of fault is a row
in KINDS, with its processes in Stage.start_roles() and their code in drill.c, or in
Drill.java or drill.js of tests/programs/runtimes.
"""

import contextlib
import dataclasses
import functools
import json
import math
import os
import random
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from drill_targets import FILES, PATIENCE_MS, Targets
from managed import SOURCES, java_classes
from paths import PROGRAMS
from recorder import Cgroup, Recorder, Word, cgroup_mount, wait_until

NS_PER_MS = 1_000_000
# The default of `stalls --min`.
SHORTEST_NS = 100 * NS_PER_MS
# A victim notices a fault at its next request, or the one after if a pipe has room for one.
NOTICE_MS = 20
# The steady running that a victim has before each fault.
HISTORY_S = 2.5
# Between a fault's end and the next fault. The victims log their stalls meanwhile.
GAP_S = (0.4, 1.0)
QUOTA_US, PERIOD_US = 15_000, 100_000
LIMITED = "limited"


@dataclass(frozen=True)
class Event:
    """A line of the workload's log."""

    type: str
    pid: int
    tid: int
    process: str
    thread: str
    start_ns: int
    length_ns: int
    queued_ns: int
    target: str = ""  # that a fault made slow

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.length_ns

    def overlap_ns(self, start_ns: int, end_ns: int) -> int:
        return max(0, min(self.end_ns, end_ns) - max(self.start_ns, start_ns))


@dataclass(frozen=True)
class Kind:
    """A kind of fault, and what a right line of `stalls` says about it."""

    name: str
    plant: Callable[["Stage", "Kind", int], None]  # given the milliseconds
    victim: str  # the name of the processes that stall
    culprit: str  # the name of the process that causes it, if that is recorded
    reason: str | None
    evidence: str  # where the line shows the cause: a key of drill_judge.CHECKS
    function: str = ""  # in which the culprit is meanwhile
    activity: str | None = None  # the reason of the culprit's own wait; None if it computes
    needs: str = ""  # what the host must allow: "realtime", "quota", "fuse" or "runtimes"


def order(stage: "Stage", kind: Kind, ms: int) -> None:
    """Tells the culprit, which is running already."""
    orders = stage.processes[kind.culprit].stdin
    assert orders
    orders.write(f"{kind.function} {ms}\n".encode())


def start_realtime_hog(stage: "Stage", kind: Kind, ms: int) -> None:
    stage.start("hog", kind.culprit, 1, ms, cpu=stage.cpus[-1], prefix=["chrt", "--fifo", "1"])


def start_ordinary_hogs(stage: "Stage", kind: Kind, ms: int) -> None:
    stage.start("hog", kind.culprit, 24, ms, cpu=stage.cpus[-1])


def use_up_quota(stage: "Stage", kind: Kind, ms: int) -> None:
    stage.start("hog", kind.culprit, 1, ms, cpu=stage.cpus[0], prefix=stage.enter_quota)


def slow_down(stage: "Stage", kind: Kind, ms: int) -> None:
    """One of the victim's three targets."""
    stage.targets.delays_ms[stage.random.choice(stage.targets.by_victim[kind.victim])] = ms


def drop_request(stage: "Stage", kind: Kind, ms: int) -> None:
    slow_down(stage, kind, PATIENCE_MS)


KINDS = {
    kind.name: kind
    for kind in [
        Kind("mutex-computing", order, "cache", "cache", "lock", "chain", "rebuild_index"),
        Kind("mutex-sleeping", order, "cache", "cache", "lock", "chain", "fetch_prices", "sleep"),
        Kind("flock", order, "clerk", "backup", "lock", "chain", "copy_snapshot", "sleep"),
        Kind("sigstop", order, "gateway", "stopper", "stopped", "waker", "inspect_process"),
        Kind("pipe", order, "producer", "shipper", "pipe", "chain", "rotate_logs", "sleep"),
        Kind(
            "realtime-hog",
            start_realtime_hog,
            "encoder",
            "realtime-hog",
            "runqueue",
            "cpus",
            needs="realtime",
        ),
        Kind("ordinary-hogs", start_ordinary_hogs, "encoder", "hogs", "runqueue", "cpus"),
        Kind("quota", use_up_quota, "tenant", "greedy", "throttled", "cgroup", needs="quota"),
        Kind("loop-computing", order, "reactor", "reactor", None, "stack", "render_report"),
        Kind("loop-sleeping", order, "reactor", "reactor", "sleep", "stack", "resolve_name"),
        Kind("slow-backend", slow_down, "client", "", "network", "target"),
        Kind("slow-upstream", slow_down, "proxy", "", "network", "target"),
        Kind("silent-backend", drop_request, "impatient", "", "network", "target"),
        Kind("slow-file", slow_down, "syncer", "", "disk", "target", needs="fuse"),
        *(
            dataclasses.replace(kind, needs="runtimes")
            for kind in [
                Kind(
                    "java-monitor",
                    order,
                    "rates",
                    "rates",
                    "lock",
                    "chain",
                    "Drill.refreshRates",
                    "sleep",
                ),
                Kind("java-lock", order, "index", "rates", "lock", "chain", "Drill.rebuildIndex"),
                Kind(
                    "java-pool",
                    order,
                    "pool",
                    "rates",
                    "condition",
                    "chain",
                    "Drill.exportReport",
                    "sleep",
                ),
                Kind(
                    "java-gc", order, "catalog", "catalog", "gc", "collector", "java.lang.System.gc"
                ),
                Kind(
                    "node-exec",
                    order,
                    "thumbnails",
                    "thumbnails",
                    "child",
                    "child",
                    "resize (drill.js)",
                ),
            ]
        ),
    ]
}


@dataclass
class Fault:
    kind: str
    cause: Event  # as the culprit logged it
    stalls: list[Event]  # as the victims did

    @property
    def counts(self) -> bool:
        """A short fault can pass a victim by, such as within one period of a quota."""
        return any(stall.length_ns >= SHORTEST_NS for stall in self.stalls)

    @property
    def start_ns(self) -> int:
        return min(event.start_ns for event in self.stalls or [self.cause])

    @property
    def end_ns(self) -> int:
        return max(event.end_ns for event in self.stalls or [self.cause])


@dataclass
class Truth:
    """Faults were planted from `start_ns` on, and none from `quiet_ns` to `end_ns`."""

    start_ns: int
    quiet_ns: int
    end_ns: int
    planted: list[tuple[str, Event]]
    events: list[Event]

    @functools.cached_property
    def faults(self) -> list[Fault]:
        return [fault_of(name, cause, self.events) for name, cause in self.planted]

    @property
    def range(self) -> list[str]:
        return time_range(self.start_ns, self.end_ns)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self), indent=1))

    @staticmethod
    def load(path: Path) -> "Truth":
        fields = json.loads(path.read_text())
        fields["planted"] = [(name, Event(**cause)) for name, cause in fields["planted"]]
        fields["events"] = [Event(**event) for event in fields["events"]]
        return Truth(**fields)


def time_word(ns: int) -> str:
    return f"@{ns // 10**9}.{ns % 10**9 // NS_PER_MS:03}"


def time_range(start_ns: int, end_ns: int) -> list[str]:
    return ["--since", time_word(start_ns), "--until", time_word(end_ns)]


def fault_of(name: str, cause: Event, events: Sequence[Event]) -> Fault:
    kind = KINDS[name]
    stalls = [
        event
        for event in events
        if (event.type, event.process) == ("stall", kind.victim)
        and (event.tid != cause.tid or kind.evidence in ("stack", "child"))
        and event.overlap_ns(cause.start_ns, cause.end_ns)
    ]
    return Fault(name, cause, stalls)


class Stage:
    """The steady load, for a recorder that has no other. `kinds` are those that the host allows.
    With `runtimes`, it has two JVMs and Node too."""

    def __init__(self, recorder: Recorder, runtimes: bool = False) -> None:
        self.recorder, self.runtimes = recorder, runtimes
        self.cpus = sorted(os.sched_getaffinity(0))
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.enter_quota: list[Word] = []
        self.kinds: list[str] = []
        self.planted: list[tuple[str, Event]] = []
        self.cleanup = contextlib.ExitStack()
        # A cgroup v2 whose children have quotas can have no processes itself.
        self.cgroup = self.cleanup.enter_context(contextlib.closing(Cgroup(recorder.cgroup)))
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.log = self.cleanup.enter_context(open(self.folder / "log", "a"))
        self.random = random.Random(0)
        self.targets = Targets(self.cleanup, self.log_slow_target)

    def log_slow_target(self, start_ns: int, length_ns: int, target: str) -> None:
        line = f"fault {os.getpid()} 0 - - {start_ns} {length_ns} 0 {target}\n"
        os.write(self.log.fileno(), line.encode())

    def __enter__(self) -> "Stage":
        try:
            self.make_quota()
            realtime = subprocess.run(["chrt", "--fifo", "1", "true"], capture_output=True)
            allowed = {"": True, "realtime": not realtime.returncode, "quota": self.enter_quota}
            allowed["fuse"] = os.access("/dev/fuse", os.W_OK)
            allowed["runtimes"] = self.runtimes
            self.kinds = [name for name, kind in KINDS.items() if allowed[kind.needs]]
            self.start_roles()
            self.recorder.settle()
            time.sleep(HISTORY_S)
        except BaseException:
            self.cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def make_quota(self) -> None:
        """Where the cpu controller is in cgroup v1, a process joins a group of each version."""
        parent, legacy = self.recorder.cgroup.path, cgroup_mount().parent / "cpu"
        groups = [parent / LIMITED]
        groups[0].mkdir()
        self.cleanup.callback(groups[0].rmdir)
        if "cpu" in (parent / "cgroup.controllers").read_text().split():
            (parent / "cgroup.subtree_control").write_text("+cpu")
            (groups[0] / "cpu.max").write_text(f"{QUOTA_US} {PERIOD_US}")
            # A weight counts only among siblings, and the rest of the machine is beside the parent.
            for group in parent, groups[0]:
                (group / "cpu.weight").write_text("10000")
        elif (legacy / "cpu.cfs_quota_us").exists():
            groups.append(Path(tempfile.mkdtemp(prefix="lookback-", dir=legacy)))
            self.cleanup.callback(groups[1].rmdir)
            (groups[1] / "cpu.cfs_period_us").write_text(str(PERIOD_US))
            (groups[1] / "cpu.cfs_quota_us").write_text(str(QUOTA_US))
            (groups[1] / "cpu.shares").write_text("102400")
        else:
            return
        for group in groups:
            self.enter_quota += ["sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "cgroup.procs"]

    def start(
        self,
        role: str,
        name: str,
        *arguments: object,
        cpu: int | None = None,
        nice: int = -20,
        prefix: Sequence[Word] = (),
    ) -> int:
        """Gives the pid. The default priority is ahead of whatever else the machine runs."""
        pin = [] if cpu is None else ["taskset", "--cpu-list", str(cpu)]
        program: list[Word] = [PROGRAMS / "drill", role, name, *map(str, arguments)]
        return self.start_command(name, [*pin, *prefix, *program], nice)

    def start_command(self, name: str, words: Sequence[Word], nice: int = -20) -> int:
        command = ["nice", "-n", str(nice), *words]
        process = self.cgroup.start(command, stdin=subprocess.PIPE, stdout=self.log, bufsize=0)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        self.processes[name] = process
        return process.pid

    def start_roles(self) -> None:
        ledger, records = self.folder / "ledger", self.folder / "records"
        os.mkfifo(records)
        pids = {
            self.start("cache", "cache"),
            self.start("clerk", "clerk", ledger),
            self.start("clerk", "clerk", ledger),
            self.start("backup", "backup", ledger),
            gateway := self.start("gateway", "gateway"),
            self.start("stopper", "stopper", gateway),
            self.start("producer", "producer", records),
            self.start("shipper", "shipper", records),
            self.start("reactor", "reactor"),
            self.start("server", "encoder", 1500, cpu=self.cpus[-1]),
            self.start("server", "tenant", 50, cpu=self.cpus[0], prefix=self.enter_quota),
            self.start("bystanders", "bystanders"),
            self.start("batch", "batch", nice=19),
            self.start("client", "client", *self.targets.add_backends("client")),
            self.start("proxy", "proxy", *self.targets.add_backends("proxy")),
            self.start("impatient", "impatient", *self.targets.add_backends("impatient", True)),
        }
        if "slow-file" in self.kinds:
            mount = self.targets.add_files("syncer", self.folder / "mount")
            paths = [mount.path / name for name in FILES]
            pids.add(self.start("syncer", "syncer", *paths, prefix=mount.enter))
        if self.runtimes:
            java: list[Word] = ["java", "-cp", java_classes(), "Drill"]
            pids.add(self.start_command("rates", [*java, "rates", "index", "pool"]))
            pids.add(self.start_command("catalog", [*java, "catalog"]))
            pids.add(self.start_command("thumbnails", ["node", SOURCES / "drill.js"]))
        wait_until(lambda: pids <= {event.pid for event in self.events()}, "all roles are ready")

    def events(self, only: str = "") -> list[Event]:
        events = []
        # The last line is empty, or still being written.
        for line in (self.folder / "log").read_text().split("\n")[:-1]:
            event, pid, tid, process, thread, *rest = line.split()
            if only in ("", event):
                start_ns, length_ns, queued_ns = map(int, rest[:3])
                who = event, int(pid), int(tid), process, thread
                events.append(Event(*who, start_ns, length_ns, queued_ns, *rest[3:]))
        return events

    def plant(self, name: str, ms: int) -> Event:
        """Returns once the fault is over, with the culprit's record of it."""
        kind, before = KINDS[name], len(self.events("fault"))
        kind.plant(self, kind, ms)
        time.sleep(ms / 1000)
        wait_until(lambda: len(self.events("fault")) > before, f"the fault {name} is over")
        self.planted.append((name, self.events("fault")[before]))
        return self.planted[-1][1]

    def run(
        self,
        seed: int,
        count: int,
        kinds: Sequence[str] = (),
        lengths_ms: tuple[int, int] = (100, 3000),
        quiet_s: float = 0,
    ) -> Truth:
        """Plants faults until so many have stalled their victims, in shuffled rounds of all kinds.
        Their lengths are log-uniform."""
        generator = self.random = random.Random(seed)
        start_ns = time.time_ns()
        deck: list[str] = []
        rested_at: dict[str, float] = {}
        counted = 0
        while counted < count:
            assert len(self.planted) < 2 * count + 10, "most faults do not stall their victims"
            if not deck:
                deck = list(kinds or self.kinds)
                generator.shuffle(deck)
            kind = KINDS[deck.pop()]
            ms = round(math.exp(generator.uniform(*map(math.log, lengths_ms))))
            time.sleep(max(0, rested_at.get(kind.victim, 0) - time.monotonic()))
            cause = self.plant(kind.name, max(ms, lengths_ms[0] + NOTICE_MS))
            rested_at[kind.victim] = time.monotonic() + HISTORY_S
            time.sleep(generator.uniform(*GAP_S))
            counted += fault_of(kind.name, cause, self.events()).counts
        quiet_ns = time.time_ns()
        time.sleep(quiet_s)
        end_ns = time.time_ns()
        time.sleep(GAP_S[0])
        return Truth(start_ns, quiet_ns, end_ns, self.planted, self.events())

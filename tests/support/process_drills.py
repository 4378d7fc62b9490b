"""Plants incidents of whole processes, in a seeded order and among others like their victims, and
asks `events`, `top` or `why` about each, at default settings."""

import contextlib
import json
import random
import signal
import subprocess
import sys
import time
from typing import Any, Callable

from drills import time_word
from incidents import LEAKER, MemoryLimit, write_burst_script
from managed import java_classes
from recorder import Cgroup, Recorder
from servers import QUIET

SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGABRT]
STEADY = "import time\nwhile True: sum(range(10_000)), time.sleep(0.02)"


class Scene:
    """Each incident returns what is wrong with the answer about it, or nothing."""

    def __init__(self, recorder: Recorder, seed: int, cleanup: contextlib.ExitStack) -> None:
        self.recorder, self.random = recorder, random.Random(seed)
        self.cgroup = cleanup.enter_context(contextlib.closing(Cgroup(recorder.cgroup)))
        self.limit = cleanup.enter_context(contextlib.closing(MemoryLimit(recorder.cgroup)))
        self.script = write_burst_script(recorder.folder)
        self.cgroup.start([sys.executable, "-c", STEADY])
        self.services = [self.start_service() for _ in range(4)]

    def start_service(self) -> subprocess.Popen[bytes]:
        service = self.cgroup.start(
            ["prlimit", "--core=0", sys.executable, "-c", LEAKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.grow(service, self.random.randrange(40))
        return service

    def grow(self, service: subprocess.Popen[bytes], mebibytes: int) -> None:
        assert service.stdin and service.stdout
        service.stdin.write(b"%d\n" % mebibytes)
        assert service.stdout.readline()

    def bad_ends(self, since_ns: int) -> list[Any]:
        since = f"--since={time_word(since_ns)}"
        events = json.loads(self.recorder.query("events", since, "--json"))["events"]
        return [event for event in events if event["type"] in ("signal", "oom")]

    def first_of_top(self, *words: str) -> int:
        return int(self.recorder.query("top", "--limit=1", *words).splitlines()[-1].split()[0])

    def kill(self) -> str:
        since_ns, number = time.time_ns(), self.random.choice(SIGNALS)
        victim = self.services.pop(self.random.randrange(len(self.services)))
        killer = self.cgroup.start(["/bin/kill", f"-{int(number)}", str(victim.pid)])
        victim.wait()
        self.services.append(self.start_service())
        found = [
            (end["type"], end["pid"], end["signal"], (end["sender"] or {}).get("pid"))
            for end in self.bad_ends(since_ns)
        ]
        return "" if found == [("signal", victim.pid, number, killer.pid)] else f"listed {found}"

    def oom(self) -> str:
        since_ns = time.time_ns()
        glutton = self.limit.cgroup.start([*self.limit.enter, "tail", "/dev/zero"], **QUIET)
        glutton.wait()
        found = [(end["type"], end["pid"]) for end in self.bad_ends(since_ns)]
        return "" if found == [("oom", glutton.pid)] else f"listed {found}"

    def burst(self) -> str:
        since = f"--since=@{self.recorder.await_window_end()}"
        jobs = self.random.randrange(400, 1000)
        script = self.cgroup.start(["bash", self.script, str(jobs)], **QUIET)
        script.wait()
        first = self.first_of_top(since)
        return "" if first == script.pid else f"{first} leads, and not {script.pid}"

    def leak(self) -> str:
        """The range begins in a window at whose end nothing has leaked yet."""
        since = f"--since=@{self.recorder.await_window_end() - 1}"
        leaker = self.random.choice(self.services)
        self.grow(leaker, self.random.randrange(4, 20))
        first = self.first_of_top(since, "--sort=growth")
        return "" if first == leaker.pid else f"{first} leads, and not {leaker.pid}"

    def deadlock(self) -> str:
        """Of two Java threads, on monitors or on locks. HotSpot wakes the former every second."""
        method, names = self.random.choice(
            [("debit", ["credit", "debit"]), ("settle", ["buyer", "seller"])]
        )
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with self.cgroup.start(["java", "-cp", java_classes(), "Drill"], **pipes) as java:
            assert java.stdin and java.stdout
            java.stdin.write(f"Drill.{method} 0\n".encode())
            java.stdout.readline()
            time.sleep(self.random.uniform(2, 4))
            why = json.loads(self.recorder.query("why", f"--pid={java.pid}", "--json"))
        found = [sorted(t["name"] for t in cycle["threads"]) for cycle in why["deadlocks"]]
        return "" if found == [names] else f"listed {found}"


INCIDENTS: dict[str, Callable[[Scene], str]] = {
    "kill": Scene.kill,
    "oom": Scene.oom,
    "burst": Scene.burst,
    "leak": Scene.leak,
    "deadlock": Scene.deadlock,
}


def run_process_drills(seed: int, count: int) -> list[tuple[str, str]]:
    """Each incident's name, and what was wrong with its answer. They come in shuffled rounds."""
    outcomes = []
    with Recorder() as recorder, contextlib.ExitStack() as cleanup:
        scene = Scene(recorder, seed, cleanup)
        deck: list[str] = []
        for _ in range(count):
            deck = deck or scene.random.sample(list(INCIDENTS), len(INCIDENTS))
            name = deck.pop()
            time.sleep(scene.random.uniform(0.1, 0.5))
            outcomes.append((name, INCIDENTS[name](scene)))
    return outcomes

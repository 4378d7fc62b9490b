"""The parked goroutines of stripped Go programs, at default settings."""

import collections
import contextlib
import json
import math
import os
import re
import shutil
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import pytest
from interpreters import required, start
from paths import ROOT
from quotes import Quotes, quotes_program
from recorder import Recorder, wait_until
from servers import QUIET, free_port
from weights import weight
from witness import children

LATER = [pytest.mark.slow, pytest.mark.unsanitized]
BUILDS = [
    pytest.param(("debian", "exe"), id="debian", marks=pytest.mark.in_guests),
    pytest.param(("1.22", "exe"), id="1.22", marks=LATER),
    pytest.param(("1.26", "pie"), id="1.26-pie", marks=LATER),
]
CALLERS = 16
SLOW_CALLS = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1])
for _ in range(8):
    connection.request("GET", "/slow")
    connection.getresponse().read()
"""


def ask(recorder, *words):
    return json.loads(recorder.query(*words, "--json"))


@contextlib.contextmanager
def serving(recorder, build=("debian", "exe"), launcher=()):
    server = Quotes(recorder.cgroup, [*launcher, required(quotes_program(*build))])
    try:
        yield server
    finally:
        server.process.kill()
        server.process.wait()


def groups_of(recorder, *selection):
    return ask(recorder, "stacks", *selection)["goroutines"]


def within(groups, function):
    return [group for group in groups if function in group["stack"]]


def await_groups(recorder, selection, condition, what):
    found = []

    def holds():
        found[:] = groups_of(recorder, selection)
        return condition(found)

    wait_until(holds, what)
    return found


def await_readings(recorder, count):
    first = recorder.poll()["goroutines"]["readings"]
    wait_until(lambda: recorder.poll()["goroutines"]["readings"] >= first + count, "it is read")


def own_profile(server):
    """By the program's innermost function, as Go counts them."""
    counts = collections.Counter()
    for count, frames in re.findall(
        r"^(\d+) @.*\n((?:#.*\n)*)", server.get("/debug/pprof/goroutine", debug=1), re.MULTILINE
    ):
        counts[(re.findall(r"\t(main\.\w+)\+", frames) or [None])[0]] += int(count)
    return counts


@pytest.mark.parametrize("build", BUILDS)
def test_reasons_targets_and_counts_are_those_of_the_program(recorder, build):
    with serving(recorder, build) as server, socket.create_server(("127.0.0.1", 0)) as silent:
        peer = "%s:%d" % silent.getsockname()
        server.start("audit")
        wait_until(lambda: own_profile(server)["main.audit"], "the mutex is held")
        for what, count in [("idle", 7), ("doze", 3), ("post", 5), ("early", 1)]:
            server.start(what, count)
        server.start("query", 2, peer)
        server.start("subscribe", 4, peer)
        secure = {f"tcp:{server.get('/secure', http=version)}" for version in (1, 2)}

        def is_at_rest(groups):
            callers = [g for g in within(groups, "main.fetchRates") if "oundTrip" in g["stack"][1]]
            own = [g for g in groups if re.search(r" main\.", " ".join(g["stack"]))]
            return sum(g["count"] for g in callers) > 1.9 and all(g["shortest_s"] for g in own)

        groups = await_groups(recorder, f"--pid={server.process.pid}", is_at_rest, "all rest")
        theirs = own_profile(server)

    def found(function):
        return sorted(
            (g["reason"], round(g["count"]), g["target"]) for g in within(groups, function)
        )

    assert found("main.doze") == [("sleep", 3, None)]
    assert found("main.post") == [("condition", 1, None), ("lock", 5, None)]
    assert found("main.query") == [("network", 2, f"tcp:{peer}")]
    assert found("main.subscribe") == [("poll", 4, f"tcp:{peer}")]
    assert found("main.main") == [("poll", 1, f"tcp-in:{server.address.partition(':')[2]}")]
    calls = within(groups, "main.fetchRates")
    assert {group["reason"] for group in calls} == {"network"}
    assert {each["target"] for group in calls for each in group["targets"]} == secure
    assert {group["reason"] for group in within(groups, "runtime.bgsweep")} == {"idle"}
    assert all(group["stack"][-1] == "runtime.goexit" for group in groups), groups

    ours = collections.Counter()
    for group in groups:
        own = [frame for frame in group["stack"] if frame.startswith("main.")]
        ours[own[0] if own else None] += round(group["count"])
    del ours[None], theirs[None]
    assert ours == theirs

    # The one other goroutine in that function is before the lock, and the holder is elsewhere.
    (waiters,) = [group for group in groups if group["reason"] == "lock"]
    assert (waiters["chain"], waiters["doubt"]) == ([], "no_holder")


class Load:
    """Callers that each ask for one quote after another. Without an upstream, it is computed."""

    def __init__(self, server, upstream):
        self.upstream = upstream
        self.threads = [threading.Thread(target=self.call, args=[server]) for _ in range(CALLERS)]
        for thread in self.threads:
            thread.start()

    def call(self, server):
        with contextlib.closing(server.connect()) as connection:
            while (upstream := self.upstream) is not None:
                connection.request("GET", f"/quote?from={upstream.replace('tcp:', 'http://')}")
                connection.getresponse().read()

    def close(self):
        self.upstream = None
        for thread in self.threads:
            thread.join()


def between(since, until):
    return f"--since=@{since:.3f}", f"--until=@{until:.3f}"


@pytest.fixture(scope="module")
def incident():
    """The upstream slows from 5 ms to 250 ms, and 2,000 idle goroutines come at the same time."""
    with Recorder() as recorder, serving(recorder) as server:
        backend = [sys.executable, ROOT / "tests/programs/backend.py", "127.0.0.1"]
        quick, slow = (
            start(recorder, [*backend, ms]).stdout.readline().strip() for ms in ("5", "250")
        )
        with contextlib.closing(Load(server, quick)) as load:
            await_readings(recorder, 4)
            times = [time.time()]
            await_readings(recorder, 13)
            times.append(time.time())
            load.upstream = slow
            server.start("idle", 2000)
            await_readings(recorder, 15)
            times.append(time.time())
            groups = groups_of(recorder, f"--pid={server.process.pid}")
            recorder.stop()
        selection = [f"--pid={server.process.pid}", *between(times[1] + 3, times[2])]
        yield recorder, selection, slow, times, groups


@pytest.mark.slow
def test_why_names_the_waiters_the_likely_holder_and_its_upstream(incident):
    recorder, selection, upstream, _, _ = incident
    why = ask(recorder, "why", *selection)
    first, *others = why["waits"]
    assert first["reason"] == "lock" and "main.quote" in first["frames"], why
    # A reading misses a goroutine that wakes meanwhile, and one caller may be between requests.
    assert first["goroutines"]["count"] == pytest.approx(CALLERS - 1, abs=1.5)
    assert 2 <= first["goroutines"]["longest_s"] <= CALLERS * 0.25 * 1.5
    holder, backend = first["chain"][:2]
    assert holder["link"] == "likely_holder" and "main.fetchRates" in holder["activity"]["frames"]
    assert (holder["activity"]["reason"], holder["activity"]["target"]) == ("network", upstream)
    assert "consult_database (backend.py)_[j]" in backend["activity"]["frames"]
    # A busy machine can add a true wait for a CPU.
    assert all(wait["folded_under"] or wait["reason"] == "runqueue" for wait in others), others

    screen = "\n".join(recorder.query("why", *selection).splitlines()[:24])
    for words in ("goroutines of quotes", "main.quote", "(inferred)", upstream):
        assert words in screen, screen
    assert "main.idle" not in screen and "runtime.notesleep" not in screen, screen


@pytest.mark.slow
def test_the_incident_is_one_stall_from_its_start(incident):
    recorder, selection, upstream, times, _ = incident
    stalls = ask(recorder, "stalls", selection[0], *between(times[0], times[2]))["stalls"]
    stall, *others = [each for each in stalls if each["reason"] != "runqueue"]
    assert not others, recorder.query("stalls", selection[0], *between(times[0], times[2]))
    assert stall["reason"] == "lock" and stall["goroutines"] and "main.quote" in stall["frames"]
    # A wait is first seen up to a reading after it began, and its length is rounded down.
    assert -1 <= stall["start_ns"] / 1e9 - times[1] <= 3
    assert stall["chain"][0]["activity"]["target"] == upstream


@pytest.mark.slow
def test_diff_shows_that_as_many_goroutines_are_parked_for_longer(incident):
    recorder, selection, _, times, _ = incident
    against = f"--against=@{times[0]:.3f}..@{times[1]:.3f}"
    diff = ask(recorder, "diff", "--kind=goroutines", "--no-idle", *selection, against)
    grown = diff["stacks"][0]
    assert re.search(r";main\.quote;.*;\[parked 1s\+\];\[wait:lock\]$", grown["stack"]), diff
    assert grown["before"] == 0 and grown["after"] > 1e6 * CALLERS / 4


@pytest.mark.slow
def test_stacks_has_the_crowd_and_the_few_beside_it(incident):
    *_, groups = incident
    assert groups[0]["reason"] == "lock" and groups[0]["count"] == pytest.approx(CALLERS - 1, abs=2)
    assert sum(g["count"] for g in within(groups, "main.idle")) == pytest.approx(2000, rel=0.05)


@pytest.mark.slow
def test_the_totals_of_threads_do_not_have_goroutines(incident):
    recorder, selection, _, times, _ = incident
    length_us = 1e6 * (times[2] - times[1] - 3)
    why = ask(recorder, "why", *selection)
    most_us = 1.05 * len(why["threads"]) * length_us
    assert why["total"] == sum(why["time"].values()) <= most_us
    assert why["idle"]["total"] + why["more"]["total"] <= most_us
    for kind in ("offcpu", "wall"):
        answer = recorder.ask("report", f"--kind={kind}", "--json", *selection)
        assert json.loads(answer.stdout)["total"] <= most_us
        assert "--kind goroutines" in answer.stderr
    # Idle goroutines are spread over their window, so the one in which they came is left out.
    since = 10 * math.ceil((times[1] + 3) / 10)
    parked = recorder.folded("--kind=goroutines", "--since", f"@{since}", selection[2])
    idle_us = 2000 * 1e6 * (times[2] - since)
    assert weight(parked, r";main\.idle;") == pytest.approx(idle_us, rel=0.05)


@pytest.mark.slow
def test_every_view_takes_the_kind(incident, tmp_path):
    recorder, selection, upstream, _, _ = incident
    words = ["--kind=goroutines", *selection]
    assert upstream in recorder.query("report", *words, "--by=target", "--reason=network")
    assert "goroutines parked" in recorder.ask("timeline", *words, "--no-idle").stdout
    recorder.query("flame", *words, "-o", tmp_path / "parked.svg")
    picture = (tmp_path / "parked.svg").read_text()
    assert "Estimated time of parked goroutines" in picture and "main.idle" in picture
    assert "main.idle" in json.dumps(ask(recorder, "stacks", selection[0])["goroutines"])


@pytest.mark.slow
def test_a_holder_that_is_on_a_thread_is_found_there(recorder):
    with serving(recorder) as server, contextlib.closing(Load(server, "")):
        pid = f"--pid={server.process.pid}"
        await_groups(recorder, pid, lambda found: within(found, "main.quote"), "they wait")
        began = time.time()
        time.sleep(5)
        first = ask(recorder, "why", pid, f"--since=@{began:.3f}")["waits"][0]
    (holder,) = first["chain"]
    assert holder["link"] == "likely_holder" and holder["activity"]["reason"] in (None, "runqueue")
    assert "main.computeRates" in holder["activity"]["stack"], holder


@pytest.mark.slow
def test_one_that_only_seems_to_be_past_the_lock_is_no_holder(recorder):
    with serving(recorder) as server:
        pid = f"--pid={server.process.pid}"

        def await_parked(reason, seconds):
            def have_lasted(groups):
                found = within(groups, "main.route")
                return any(g["reason"] == reason and g["shortest_s"] >= seconds for g in found)

            return await_groups(recorder, pid, have_lasted, "they have been parked")

        for what in ("audit", "watch", "pay", "refund"):
            server.start(what)
        await_parked("condition", 16)
        server.start("pay", 4)
        server.start("route", 4)
        groups = await_parked("lock", 2) + ask(recorder, "why", pid, "--last=2s")["waits"]
    locks = [group for group in groups if group["reason"] == "lock"]
    assert within(locks, "main.route") and within(locks, "main.transfer"), locks
    assert {group["doubt"] for group in locks} == {"no_holder"}, locks


def test_a_chain_ends_at_a_goroutine_that_was_parked(recorder):
    with serving(recorder) as server:
        recorder.introduce([sys.executable, "-c", "import http.client"])
        await_groups(recorder, f"--pid={server.process.pid}", bool, "its file is known")
        client = recorder.cgroup.start([sys.executable, "-c", SLOW_CALLS, server.address])
        assert client.wait() == 0
        waits = ask(recorder, "why", f"--pid={client.pid}", "--reason=network")["waits"]
    (step,) = waits[0]["chain"]
    assert step["threads"][0]["pid"] == server.process.pid and not step["activity"], step
    assert waits[0]["doubt"] == "goroutine"


@pytest.mark.slow
def test_idle_goroutines_and_threads_never_lead_why_however_new(recorder):
    with serving(recorder) as server, socket.create_server(("127.0.0.1", 0), backlog=64) as silent:
        pid = f"--pid={server.process.pid}"
        await_groups(recorder, pid, bool, "it has been read")
        time.sleep(5)
        began = time.time()
        for what, count in [("idle", 2000), ("doze", 2000), ("subscribe", 50)]:
            server.start(what, count, "%s:%d" % silent.getsockname())
        clients = [server.connect() for _ in range(200)]
        for client in clients:
            client.request("GET", "/none")
            client.getresponse().read()
        time.sleep(5)
        why = ask(recorder, "why", pid, f"--since=@{began:.3f}")
    assert why["compared"] and why["goroutines"]["idle"]["total"] > 4000e6
    assert all(each["reason"] == "runqueue" for each in why["waits"] + why["stalls"]), why


@pytest.mark.slow
def test_a_process_whose_threads_have_not_run_is_not_read_again():
    with Recorder() as recorder, serving(recorder) as server:
        pid = f"--pid={server.process.pid}"
        server.start("doze", 3)
        await_groups(recorder, pid, lambda groups: within(groups, "main.doze"), "it has been read")
        server.process.send_signal(signal.SIGSTOP)

        def has_dozed(seconds):
            return lambda groups: within(groups, "main.doze")[0]["longest_s"] >= seconds

        seconds = within(groups_of(recorder, pid), "main.doze")[0]["longest_s"]
        await_groups(recorder, pid, has_dozed(seconds + 3), "it has been read since it stopped")
        readings = recorder.poll()["goroutines"]["readings"]
        await_groups(recorder, pid, has_dozed(seconds + 7), "the wait has gone on")
        assert recorder.poll()["goroutines"]["readings"] == readings

        server.process.kill()
        await_groups(recorder, pid, lambda groups: not groups, "it is forgotten")


@pytest.mark.slow
def test_a_reader_that_hangs_is_replaced_and_leaves_nothing_stale():
    with Recorder() as recorder, serving(recorder) as server:
        pid = f"--pid={server.process.pid}"
        server.start("rally")
        await_groups(recorder, pid, bool, "it has been read")
        recorder.settle()
        # The daemon's other children are brief.
        earlier = set(children(recorder.pid))
        await_readings(recorder, 2)
        (reader,) = earlier.intersection(children(recorder.pid))
        os.kill(reader, signal.SIGSTOP)
        await_groups(recorder, pid, lambda groups: not groups, "its last reading is dropped")
        assert recorder.poll()["goroutines"]["failed_readings"] == 1
        await_groups(recorder, pid, bool, "it is read again")
        assert reader not in children(recorder.pid)


@pytest.mark.slow
def test_goroutines_that_wake_all_the_time_have_no_torn_stacks_and_no_long_waits(recorder):
    with serving(recorder) as server:
        server.start("rally", 150)
        await_readings(recorder, 8)
        stacks = recorder.folded("--kind=goroutines", f"--pid={server.process.pid}")
    rallying = [stack for stack in stacks if re.search(r"main\.(ping|pong|relay)", stack)]
    start = r"quotes;runtime\.goexit;main\.start\.func\d+"
    place = r"(;main\.ping|\.\w+;main\.pong(;main\.relay){4})"
    whole = rf"{start}{place};runtime\.chan(recv|send)1;runtime\.chan(recv|send);\[wait:condition\]"
    assert rallying and all(re.fullmatch(whole, stack) for stack in rallying), rallying


@pytest.mark.slow
def test_a_deleted_program_in_a_container_is_read(recorder, tmp_path):
    shutil.copy(required(quotes_program("debian")), tmp_path / "boxed")
    box = ["unshare", "--pid", "--fork", "--kill-child", "--mount", f"--root={tmp_path}", "/boxed"]
    server = Quotes(recorder.cgroup, box)
    (tmp_path / "boxed").unlink()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        peer = "%s:%d" % silent.getsockname()
        server.start("query", 1, peer)
        await_groups(
            recorder,
            "--comm=boxed",
            lambda groups: [g["target"] for g in within(groups, "main.query")] == [f"tcp:{peer}"],
            "its query is seen",
        )
    server.process.kill()


@pytest.mark.slow
@pytest.mark.unsanitized
def test_prometheus_shows_its_silent_target_and_none_of_its_idle_goroutines(recorder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        peer = "%s:%d" % silent.getsockname()
        job = {
            "job_name": "silent",
            "scrape_interval": "2s",
            "static_configs": [{"targets": [peer]}],
        }
        (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
        options = ["--config.file=config.yml", f"--web.listen-address=127.0.0.1:{free_port()}"]
        process = recorder.cgroup.start(
            ["prometheus", *options, "--storage.tsdb.path=data"], cwd=tmp_path, **QUIET
        )
        pid = f"--pid={process.pid}"
        await_groups(
            recorder, pid, lambda found: found and found[0]["reason"] == "network", "it scrapes"
        )
        began = time.time()
        time.sleep(6)
        waits = ask(recorder, "why", pid, f"--since=@{began:.3f}")["waits"]
        process.kill()
    (wait,) = [each for each in waits if each["reason"] not in ("runqueue", "disk", "fault")]
    assert (wait["reason"], wait["target"]) == ("network", f"tcp:{peer}")
    assert any("targetScraper" in frame for frame in wait["frames"]), wait


def test_a_version_that_is_too_old_says_what_is_missing(recorder, tmp_path):
    old = Path(shutil.copy(required(quotes_program("debian")), tmp_path / "old"))
    old.write_bytes(old.read_bytes().replace(b"go1.19.", b"go1.18."))
    server = Quotes(recorder.cgroup, [old])
    selection = "--kind=offcpu", f"--pid={server.process.pid}"
    hint = r"the parked goroutines of Go 1\.18\.\d+ are not shown: only 1\.19 and later"
    wait_until(lambda: re.search(hint, recorder.ask("report", *selection).stderr), "it is said")
    assert f"({old}) shows no parked goroutines" in recorder.query("status")
    assert not groups_of(recorder, selection[1])
    server.process.kill()

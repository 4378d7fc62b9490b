"""The real daemon's socket, with a week in its store, and clients good and bad."""

import contextlib
import json
import os
import random
import re
import resource
import select
import signal
import socket
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from paths import LOOKBACK, PROGRAMS, ROOT
from recorder import Recorder, wait_until
from system.client.stores import NS, cpu, thread, window, write_store
from wire import Connection, line
from weights import own_answer, sampling_error, weight
from witness import SANITIZED, descriptors, memory_bytes

HOURS = 7 * 24
# Windows begin and end on whole milliseconds.
PRECISION_NS = 10**6
WEEK_START = int(time.time()) - (HOURS + 1) * 3600
PEERS_MAX = 128
FREQUENCY_HZ = 997
# Ahead of the clients, so that it computes enough to be measured.
PACED = ["nice", "-n", "-20", PROGRAMS / "paced"]
QUERY, NEXT = line(request="query"), line(request="next")


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    sample = cpu(thread("old"), "main;work", 10_000)
    hours = [window(hour, sample, seconds=3600, start=WEEK_START) for hour in range(HOURS)]
    return write_store(tmp_path_factory.mktemp("week"), *hours)


@pytest.fixture(scope="module")
def daemon(week):
    """Its first window lasts, so that its files hold still."""
    settings = dict(window="5m", retain="30d", compact_length="0s", coarsen_length="0s")
    with Recorder(state_dir=week, **settings) as recorder:
        yield recorder
        assert recorder.status()["recording"]


@pytest.fixture
def connect(daemon):
    with contextlib.ExitStack() as stack:
        yield lambda path=daemon.socket: stack.enter_context(Connection(path))


def test_every_status_field_is_documented(connect):
    sections = re.split(r"^#+ (.*)\n", (ROOT / "docs/protocol.md").read_text(), flags=re.MULTILINE)
    documented = {
        name: set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", text, re.MULTILINE))))
        for heading, text in zip(sections[1::2], sections[2::2])
        for name in heading.split(", ")
    }
    status = connect().ask(request="status")["status"]
    objects = {key for key, value in status.items() if isinstance(value, dict)}
    assert set(status) - (objects - documented["Status"]) == documented["Status"]
    for key in objects - documented["Status"]:
        assert set(status[key]) == documented.get(key), f"docs/protocol.md, {key}"


def test_a_query_hands_over_every_file_in_batches(connect, week):
    connection, asked_ns = connect(), time.time_ns()
    first, *batches = connection.fetch(request="query", parts=["cpu"])
    assert first["held_start_ns"] == WEEK_START * NS
    assert asked_ns - PRECISION_NS < first["held_end_ns"] < time.time_ns()
    assert [len(batch["files"]) for batch in batches[:2]] == [64, 64]
    assert connection.is_closed()
    assert connection.contents.pop("[open window]")
    stored = {str(path.relative_to(week)): path for path in week.glob("profiles/cpu/*")}
    assert len(stored) >= HOURS
    assert connection.contents == {name: path.read_bytes() for name, path in stored.items()}


def test_a_past_range_gets_its_own_files_only(connect):
    """Old files within two minutes of the range come too, as an answer may widen to them."""
    connection, since_ns = connect(), (WEEK_START + 3600 + 121) * NS
    range_ = dict(since_ns=since_ns, until_ns=since_ns + (7200 - 2 * 121) * NS)
    connection.fetch(request="query", parts=["offcpu", "counters"], **range_)
    folders = sorted(os.path.dirname(name) for name in connection.contents)
    assert folders == ["counters"] * 2 + ["profiles/offcpu"] * 2


def test_stacks_is_one_file(connect):
    connection = connect()
    assert connection.fetch(request="stacks")[1]["files"] == [{"name": "[stacks]"}]


def test_a_request_may_come_in_pieces_or_end_with_crlf_or_shutdown(connect):
    request = line(request="status")
    pieces, crlf, ended, longest = (connect() for _ in range(4))
    for byte in request:
        pieces.sendall(bytes([byte]))
        time.sleep(0.001)
    crlf.sendall(request.replace(b"\n", b"\r\n"))
    ended.sendall(request.strip())
    ended.shutdown(socket.SHUT_WR)
    longest.sendall(request.rjust(4096))
    assert all(each.reply()["status"]["ready"] for each in (pieces, crlf, ended, longest))


BAD_REQUESTS = [
    (b"GET / HTTP/1.1\r\n\r\n", "bad_request", "not a JSON object"),
    (b"\n", "bad_request", "not a JSON object"),
    (b"[1]\n", "bad_request", "not a JSON object"),
    (b'{"version":1,"request":"status"\n', "bad_request", "ends too soon"),
    (b'{"version":1,"request":"status"}x\n', "bad_request", "not a JSON object"),
    (b'{"version":1,"request":"status"}\0\n', "bad_request", "zero byte"),
    (b"[" * 4000 + b"\n", "bad_request", "nesting too deep"),
    (b'{"request":"status"}\n', "bad_request", '"version"'),
    (line(version=2, request="status"), "bad_version", "version 2"),
    (line(), "bad_request", '"request" is missing'),
    (line(request="reboot"), "bad_request", '"reboot"'),
    (line(request="status\0"), "bad_request", r'"status\u0000"'),
    (line(request="status", parts=[]), "bad_request", 'unknown field "parts"'),
    (line(request="query", **{"\x1b[2Jé": 1}), "bad_request", 'unknown field "?[2J??"'),
    (line(request="query", since_ns="5m"), "bad_request", '"since_ns" is "5m"'),
    (line(request="query", since_ns=-1), "bad_request", '"since_ns" is -1'),
    (line(request="query", until_ns=1.5), "bad_request", '"until_ns" is 1.5'),
    (line(request="query", since_ns=2, until_ns=1), "bad_request", "not before"),
    (line(request="query", parts="cpu"), "bad_request", '"parts" is "cpu"'),
    (line(request="query", parts=["heap"]), "bad_request", 'unknown part "heap"'),
    (line(request="query", parts=[None]), "bad_request", "unknown part null"),
    (NEXT, "bad_request", "must follow a query"),
    (QUERY + NEXT, "bad_request", "before sending another"),
    (line(request="status").rjust(4097), "too_long", "4096 bytes"),
    (b"x" * 10_000_000, "too_long", "4096 bytes"),
]


@pytest.mark.parametrize("data, code, words", BAD_REQUESTS, ids=[bad[2] for bad in BAD_REQUESTS])
def test_a_bad_request_is_named_and_the_daemon_goes_on(connect, data, code, words):
    connection = connect()
    connection.tell(data)
    reply = connection.reply()
    assert reply["error"] == code and words in reply["message"]
    assert connection.is_closed()
    assert connect().ask(request="status")["status"]["recording"]


def test_a_client_that_has_not_read_gets_no_descriptors(connect):
    connection = connect()
    connection.sendall(QUERY)
    select.select([connection], [], [], 60)
    connection.sendall(NEXT)
    hang_up = select.poll()
    hang_up.register(connection, select.POLLHUP)
    assert hang_up.poll(60_000)
    assert connection.reply()["more"]
    assert "before sending another" in connection.reply()["message"]


def test_descriptors_that_a_client_sends_are_not_kept(connect):
    connection, (reading, writing) = connect(), os.pipe()
    socket.send_fds(connection, [line(request="status")], [writing])
    os.close(writing)
    assert connection.reply()["status"]
    with open(reading, "rb") as pipe:
        assert select.select([pipe], [], [], 60)[0] and pipe.read() == b""


def test_at_the_limit_a_client_is_refused_unless_another_has_stalled(daemon, connect):
    began = time.monotonic()
    silent = [connect() for _ in range(PEERS_MAX)]
    first = connect().ask(request="status")
    if time.monotonic() - began < 1:
        assert first["error"] == "busy" and "128 clients" in first["message"]
    time.sleep(1.1)
    assert daemon.status()["recording"]
    assert silent[0].reply()["error"] == "timeout"


def test_drains_for_queries_are_shared_and_five_a_second(daemon):
    def drained_at(_):
        with Connection(daemon.socket) as connection:
            asked_ns = time.time_ns()
            end_ns = connection.ask(request="query")["held_end_ns"]
            assert end_ns > asked_ns - PRECISION_NS
            return end_ns

    began = time.monotonic()
    with ThreadPoolExecutor(30) as pool:
        drains = set(pool.map(drained_at, range(60)))
    assert len(drains) <= 5 * (int(time.monotonic() - began) + 1)


def test_short_of_descriptors_it_neither_spins_nor_stops(daemon, connect):
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    spent_us, began = daemon.status()["cost"]["daemon_cpu_us"], time.monotonic()
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    waiting = connect()
    waiting.sendall(line(request="status"))
    time.sleep(1)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
    spent_us = waiting.reply()["status"]["cost"]["daemon_cpu_us"] - spent_us
    assert spent_us / 1e6 < 0.15 * (time.monotonic() - began)


def test_the_socket_is_closed_to_others(daemon):
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660


def test_a_second_daemon_on_the_socket_is_refused(daemon):
    with contextlib.closing(Recorder(socket=daemon.socket)) as second:
        result = subprocess.run(second.command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert f"{daemon.socket} is in use by another daemon" in result.stderr
    assert daemon.status()["pid"] == daemon.pid


def test_a_dead_daemons_socket_is_replaced_and_clients_are_told_of_a_stop(connect):
    with Recorder() as recorder:
        recorder.process.kill()
        recorder.process.wait()
        assert recorder.socket.exists() and recorder.ask("status").returncode == 3
        recorder.start()
        fetching = connect(recorder.socket)
        assert fetching.ask(request="query")["more"]
        recorder.stop()
        assert fetching.ask(request="next")["error"] == "stopping"
        assert not recorder.socket.exists()


@pytest.mark.parametrize(
    "answer, words",
    [
        (b"", "closed the connection"),
        (b"220 ready\r\n", "not in lookback's protocol"),
        (b"x" * 70_000, "not in lookback's protocol"),
        (line(more=True) + b"|" + line(files=[{"name": "a"}]), "not in lookback's protocol"),
        (line(version=2, error="bad_version", message="I speak 2\x1b"), "I speak 2?"),
    ],
    ids=["nothing", "text", "endless", "no descriptor", "error"],
)
def test_the_client_says_what_is_wrong_with_an_answer(tmp_path, answer, words):
    with socket.create_server(str(tmp_path / "socket"), family=socket.AF_UNIX) as server:
        command = [LOOKBACK, "folded", "--socket", tmp_path / "socket"]
        client = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        with server.accept()[0] as connection:
            for part in answer.split(b"|"):
                assert json.loads(connection.recv(4096))["version"] == 1
                connection.sendall(part)
        assert words in client.communicate(timeout=60)[1]
        assert client.returncode == 1


def never_read(connection, _):
    connection.tell(QUERY)


def read_only_the_first_reply(connection, _):
    connection.ask(request="query")
    connection.tell(NEXT)


def send_garbage(connection, dice):
    connection.tell(dice.randbytes(dice.choice([10, 1000, 100_000])))


def fetch_the_week(connection, _):
    assert "error" not in connection.fetch(request="query")[-1]
    assert len(connection.contents) > HOURS


def assert_recording_is_true(recorder, paced):
    """Ends the workload, and compares what was recorded with what it measured of itself."""
    truth_us = {name: ns / 1000 for name, ns in own_answer(paced.communicate()[0]).items()}
    stacks = recorder.folded("--pid", str(paced.pid), "--kind=wall", "--wakers")
    waits = {stack: us for stack, us in stacks.items() if ";[wait:" in stack}
    running = {stack: us for stack, us in stacks.items() if stack not in waits}
    error_us = sampling_error(truth_us["work"], 1e6 / FREQUENCY_HZ)
    assert weight(running, ";main;work") == pytest.approx(truth_us["work"], abs=error_us)

    # Every sleep is over the 10 ms from which waits are exact. Only the brief ones for a CPU are
    # sampled, and those may be off by one such sample.
    asleep = r";main;rest;.*;\[wait:sleep\]"
    assert 0.99 * truth_us["rest"] <= weight(waits, asleep) <= truth_us["waited"]
    assert weight(waits, ";main;(work|rest);") <= 1.01 * truth_us["waited"] + 10_000
    # Only the part of a sleep that lies before a window's end has no waker: 30 ms in a second.
    assert weight(waits, asleep + r";--;.*\[timer\]") >= 0.9 * truth_us["rest"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "behave", [never_read, read_only_the_first_reply, send_garbage, fetch_the_week]
)
def test_a_hundred_clients_at_once_do_not_disturb_the_recording(week, behave):
    def client(seed):
        dice, end = random.Random(seed), time.monotonic() + 3
        while time.monotonic() < end:
            with Connection(recorder.socket) as connection:
                behave(connection, dice)
                time.sleep(dice.random())

    with contextlib.closing(
        Recorder(window="1s", retain="30d", frequency=FREQUENCY_HZ)
    ) as recorder:
        subprocess.run(["cp", "-a", week, recorder.state_dir], check=True)
        recorder.start()
        recorder.cgroup.run(PACED, stdin=subprocess.DEVNULL)  # so that its files are indexed
        recorder.settle()
        paced = recorder.cgroup.start(
            PACED, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        time.sleep(1)
        idle_fds, idle_bytes = descriptors(recorder.pid), memory_bytes(recorder.pid, "RssAnon")
        most_fds = most_bytes = 0
        with ThreadPoolExecutor(100) as pool:
            clients = [pool.submit(client, seed) for seed in range(100)]
            while not all(each.done() for each in clients):
                most_fds = max(most_fds, descriptors(recorder.pid))
                most_bytes = max(most_bytes, memory_bytes(recorder.pid, "RssAnon"))
                assert weight(recorder.folded("--last", "8d", "--comm=old")) == HOURS * 10_000
        for each in clients:
            each.result()
        assert_recording_is_true(recorder, paced)

        # Two for each client, a batch on its way, and what the store and the children use.
        assert most_fds < idle_fds + 2 * PEERS_MAX + 64 + 16
        assert SANITIZED or most_bytes < idle_bytes + 8 * 2**20
        wait_until(lambda: descriptors(recorder.pid) <= idle_fds, "the descriptors are closed")
        status = recorder.status()
        assert status["interruptions"]["stalls"] == 0
        assert not any(status["lost"].values()) and not status["store"]["windows_dropped"]
        assert len(status["store"]["gaps"]) == 1  # between the week and this run


@pytest.mark.slow
def test_silence_times_out_at_both_ends(connect):
    silent, unfinished, fetching = connect(), connect(), connect()
    unfinished.sendall(b'{"version"')
    fetching.ask(request="query")
    with Recorder() as stopped:
        stopped.process.send_signal(signal.SIGSTOP)
        result = stopped.ask("status")
        stopped.process.send_signal(signal.SIGCONT)
    assert result.returncode == 1 and re.search("no answer in 10s.*--dir", result.stderr)
    for connection in silent, unfinished, fetching:
        assert connection.reply()["error"] == "timeout"

"""A slow backend, seen from its callers; and servers that have nothing to wait for."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time

import pytest
from paths import ROOT
from recorder import EMULATED, Cgroup, Recorder
from servers import QUIET, Nginx, Postgres, Redis
from watching import ask, record_for
from weights import weight

PYTHON = sys.executable
# An emulator takes tens of milliseconds over an answer that costs nothing.
SLOW_MS = 1500 if EMULATED else 300
RECORDED_S = 6 if EMULATED else 2
NEVER = -1
LEAST_SHARE = 0.85


@pytest.fixture
def backends(recorder):
    """Starts one for each time, and gives their targets. They are recorded only if `local`."""
    started = []

    def start(*times_ms, address="127.0.0.1", local=False, delay_ms=0):
        for number, ms in enumerate(times_ms):
            words = address.format(number), str(ms), str(delay_ms)
            command = [PYTHON, ROOT / "tests/programs/backend.py", *words]
            run = recorder.cgroup.start if local else subprocess.Popen
            started.append(run(command, stdout=subprocess.PIPE, text=True))
        return [process.stdout.readline().strip() for process in started[-len(times_ms) :]]

    start.processes = started
    yield start
    for process in started:
        process.kill()
        process.wait()


def assert_named_first(recorder, selection, target):
    """Other work on the machine can cause a wait for a CPU that rightly comes before it."""
    waits = ask(recorder, "why", *selection)["waits"]
    place, first = next(each for each in enumerate(waits, 1) if each[1]["reason"] != "runqueue")
    shown = recorder.query("why", *selection)
    assert (first["reason"], first["target"]) == ("network", target), shown
    print(f"{first['targets'][0]['share']:.1%} on the slow one")
    assert first["targets"][0]["share"] >= LEAST_SHARE, shown
    entry = rf"^{place}\. network [^:]*: (\d+% )?on {re.escape(target)}[,;]"
    assert re.search(entry, shown, re.M), shown
    return first


def guest_too(*values):
    return pytest.param(*values, marks=pytest.mark.in_guests)


@pytest.mark.parametrize(
    "way, address, slow_ms",
    [
        guest_too("blocking", "127.0.0.1", SLOW_MS),
        guest_too("timeout-keep", "::1", SLOW_MS),
        guest_too("timeout", "127.0.0.1", NEVER),
        ("blocking", "127.0.0.1", NEVER),
        ("select", "127.0.0.1", SLOW_MS),
        ("asyncio", "127.0.0.1", SLOW_MS),
        ("asyncio-keep", "127.0.0.1", SLOW_MS),
    ],
)
def test_a_client_of_three_backends_names_the_slow_one(recorder, backends, way, address, slow_ms):
    targets = backends(2, slow_ms, 2, address=address)
    command = [PYTHON, ROOT / "tests/programs/caller.py", way, *targets]
    caller = recorder.cgroup.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert caller.stdout.readline()
    selection = [f"--pid={caller.pid}", *record_for(recorder, RECORDED_S)]
    caller.kill()
    assert_named_first(recorder, selection, targets[1])


@contextlib.contextmanager
def proxy(recorder, targets, keeps=False):
    """A lone worker has all the other traffic too, which is the harder case."""
    servers = "".join(f"server {target.removeprefix('tcp:')} max_fails=0;" for target in targets)
    site = "proxy_pass http://backends; proxy_read_timeout 2s; proxy_next_upstream off;"
    if keeps:
        servers += "keepalive 8;"
        site += 'proxy_http_version 1.1; proxy_set_header Connection "";'
    site = (
        f"keepalive_requests 9999999; location / {{ {site} }} location /static {{ return 200 ok; }}"
    )
    upstreams = f"upstream backends {{ {servers} }}"
    with contextlib.closing(Cgroup(recorder.cgroup)) as cgroup:
        with contextlib.closing(Nginx(cgroup, site, upstreams, workers=1)) as nginx:
            yield nginx


def of(server):
    return f"--cgroup={server.cgroup.name}"


@contextlib.contextmanager
def traffic(recorder, nginx, count=8):
    """Clients of the backends. Another asks for something else every few milliseconds."""
    other = (
        "import socket, time\n"
        f"connection = socket.create_connection(('127.0.0.1', {nginx.port}))\n"
        "while True:\n"
        "    connection.send(b'GET /static HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n')\n"
        f"    connection.recv(999), time.sleep({0.03 if EMULATED else 0.002})\n"
    )
    load = ["wrk", "-t1", f"-c{count}", "-d24h", "--timeout=1m", f"http://127.0.0.1:{nginx.port}/"]
    clients = [recorder.cgroup.start(words, **QUIET) for words in (load, [PYTHON, "-c", other])]
    yield
    for client in clients:
        client.kill()


@pytest.mark.parametrize(
    "slow_ms, keeps, idle_clients",
    [guest_too(SLOW_MS, False, 0), guest_too(NEVER, False, 0), (SLOW_MS, True, 900)],
)
def test_nginx_names_its_slow_upstream(recorder, backends, slow_ms, keeps, idle_clients):
    targets = backends(2, slow_ms, 2)
    with proxy(recorder, targets, keeps) as nginx, contextlib.ExitStack() as idle:
        for _ in range(idle_clients):
            idle.enter_context(socket.create_connection(("127.0.0.1", nginx.port)))
        with traffic(recorder, nginx):
            selection = [of(nginx), *record_for(recorder, RECORDED_S)]
    first = assert_named_first(recorder, selection, targets[1])
    blamed = {thread["pid"] for step in first["chain"] for thread in step["threads"]}
    assert blamed <= {backends.processes[1].pid}, "other traffic is taken for the cause"


@pytest.mark.parametrize("is_unix", [False, guest_too(True)])
def test_the_chain_goes_on_into_a_local_upstream(recorder, backends, is_unix):
    """With two clients, so few polls end in an answer that sampling alone seldom finds one."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        address = f"{folder}/{{}}.socket" if is_unix else "127.0.0.1"
        targets = backends(2, SLOW_MS, 2, address=address, local=True)
        with proxy(recorder, targets) as nginx, traffic(recorder, nginx, count=2):
            selection = [of(nginx), *record_for(recorder, 8)]
    chain = assert_named_first(recorder, selection, targets[1])["chain"]
    shown = recorder.query("why", *selection)
    assert chain, shown
    step = chain[0]
    # A fast one that lacks a CPU is waited for too, but comes later.
    pids = [thread["pid"] for thread in step["threads"]]
    assert pids[0] == backends.processes[1].pid, shown
    assert set(pids) <= {process.pid for process in backends.processes}, shown
    assert step["activity"] and step["activity"]["reason"] == "sleep", shown
    assert "consult_database (backend.py)_[j]" in step["activity"]["stack"]


def test_an_upstream_that_reads_a_request_has_not_yet_answered_it(recorder, backends):
    """On a Unix socket that wakes nginx too, since there is room to send again."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        targets = backends(SLOW_MS, address=f"{folder}/socket", local=True, delay_ms=50)
        with proxy(recorder, targets) as nginx:
            load = ["wrk", "-t1", "-c1", "-d24h", f"http://127.0.0.1:{nginx.port}/"]
            client = recorder.cgroup.start(load, **QUIET)
            selection = [of(nginx), *record_for(recorder, 3)]
            client.kill()
    stacks = recorder.folded("--wakers", "--reason=network", *selection)
    assert weight(stacks, r";--;.*;_*(libc_)?send_\[w\];") > 0, stacks
    assert weight(stacks, r";--;.*;_*(libc_)?recv_\[w\];") == 0, stacks


def network_share(recorder, *selection):
    groups = ask(recorder, "report", "--by=reason", *selection)["groups"]
    assert groups
    return sum(group["total_percent"] for group in groups if group["reason"] == "network") / 100


@pytest.mark.in_guests
def test_nginx_with_idle_connections_on_both_sides_is_idle(recorder, backends):
    with proxy(recorder, backends(0), keeps=True) as nginx:
        with socket.create_connection(("127.0.0.1", nginx.port)) as client:
            for _ in range(5):
                client.send(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
                assert client.recv(999).endswith(b"ok")
            assert network_share(recorder, of(nginx), *record_for(recorder, 2)) < 0.01


@pytest.mark.slow
@pytest.mark.in_guests
@pytest.mark.parametrize("server_type", [Redis, Postgres])
def test_an_idle_database_has_no_network_time(recorder, server_type):
    with contextlib.closing(server_type(recorder.cgroup)) as server:
        with socket.create_connection(("127.0.0.1", server.port)):
            assert network_share(recorder, f"--comm={server.comm}", *record_for(recorder, 2)) < 0.01


def test_a_setting_turns_targets_off_and_keeps_the_reason(backends):
    with Recorder(window="1s", targets="no") as recorder:
        (target,) = backends(SLOW_MS)
        caller = recorder.cgroup.start(
            [PYTHON, ROOT / "tests/programs/caller.py", "timeout", target], stdout=subprocess.PIPE
        )
        assert caller.stdout.readline()
        time.sleep(1)
        recorder.stop()
        groups = ask(recorder, "report", "--by=reason,target")["groups"]
    assert groups[0]["reason"] == "network"
    assert {group["target"] for group in groups} == {"none"}

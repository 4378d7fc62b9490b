"""lookback push, against a stand-in for Pyroscope on loopback."""

import base64
import contextlib
import json
import shutil
import socket
import subprocess
import time
from collections import Counter
from email.utils import formatdate
from pathlib import Path

import pytest
from paths import LOOKBACK
from pyroscope_stand_in import Pyroscope, Refusal
from stores import cpu, faults, lookback, thread, wait, window, write_store

START = None  # see recent_start()
WEB = thread("nginx", unit="nginx.service")
DATABASE = thread("postgres", unit="docker-0123456789ab.scope", container="0123456789ab")
SECRET = "s3cr3t-t0ken"


def numbered(index, **fields):
    """A window whose one stack tells which it is."""
    return window(index, cpu(WEB, f"main;step{index}", 10_000), **{"start": START, **fields})


def steps(*indexes):
    weights = Counter({f"nginx;main;step{index}": 10**7 for index in indexes})
    return {("process_cpu", "nginx.service"): weights}


@pytest.fixture(autouse=True)
def recent_start():
    """The server refuses old windows, and a test can run long after it was collected."""
    global START
    START = int(time.time()) - 120


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def server(tmp_path):
    with Pyroscope(tmp_path) as running:
        yield running


@pytest.fixture
def store(tmp_path):
    return write_store(tmp_path / "store", *map(numbered, range(3)))


def arguments(url, store):
    return ["push", "--url", url, "--dir", str(store), "--cursor", f"{store}.cursor"]


def push(server, store, *options, **settings):
    return lookback(*arguments(server.url, store), "--once", *options, **settings)


def counts(store):
    return json.loads(Path(f"{store}.cursor").read_text())


@contextlib.contextmanager
def following(url, store, *options):
    command = [LOOKBACK, *arguments(url, store), "--interval", "20ms", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def failing(plan):
    def fail(number, labels):
        if number in plan:
            raise plan[number]

    return fail


def test_each_service_and_kind_arrives_with_the_stores_totals(server, tmp_path):
    contents = [
        cpu(WEB, "main;serve;write_[k]", 30_000),
        cpu({**WEB, "tid": 7}, "main;serve;write_[k]", 10_000),
        wait(DATABASE, "main;commit", 48_210, "disk"),
        wait(DATABASE, "main;commit", 1_000, "lock"),
        faults(DATABASE, "main;load", 12),
        cpu(thread("kswapd0"), "shrink_[k]", 20_000),
        cpu(thread("bash", unit="session-41.scope"), "main", 10_000),
    ]
    store = write_store(tmp_path / "store", *(window(n, *contents, start=START) for n in range(2)))
    push(server, store, "--label", "region=eu")

    assert server.totals() == {
        ("process_cpu", "nginx.service"): {"nginx;main;serve;write": 80_000_000},
        ("process_cpu", "host"): {"kswapd0;shrink": 40_000_000},
        ("process_cpu", "session.scope"): {"bash;main": 20_000_000},
        ("off_cpu", "0123456789ab"): {
            "postgres;main;commit;[wait:disk]": 96_420_000,
            "postgres;main;commit;[wait:lock]": 2_000_000,
        },
        ("page_faults", "0123456789ab"): {"postgres;main;load": 24},
    }
    types = {"process_cpu": "cpu/nanoseconds", "off_cpu": "wait/nanoseconds"}
    for received in server.profiles.values():
        labels, message = received.labels, received.message
        assert (labels["host"], labels["region"]) == (socket.gethostname(), "eu")
        assert message.types == [types.get(labels["__name__"], "faults/count")]
        assert message.types == [message.period_type]
        assert message.start_ns in (START * 10**9, (START + 10) * 10**9)
        assert message.duration_ns == 10**10
        assert message.label_keys() <= {"reason"}


@pytest.mark.parametrize("options", [[], ["--targets"]])
def test_targets_are_sent_only_when_asked(server, tmp_path, options):
    waits = [{**wait(WEB, "main", 7, "network"), "target": f"tcp:10.0.0.{n}:80"} for n in (1, 2)]
    push(server, write_store(tmp_path / "store", window(0, *waits, start=START)), *options)
    (received,) = server.profiles.values()
    assert received.message.label_keys() == {"reason", *(["target"] if options else [])}
    assert ("10.0.0.1" in repr(vars(received.message))) == bool(options)
    assert server.totals() == {("off_cpu", "nginx.service"): {"nginx;main;[wait:network]": 14000}}


def test_selection_limits_what_is_sent(server, tmp_path):
    contents = [cpu(WEB, "main", 10_000), wait(WEB, "main", 5, "poll"), wait(WEB, "f", 7, "disk")]
    contents.append(wait(DATABASE, "main", 9, "disk"))
    store = write_store(tmp_path / "store", window(0, *contents, start=START))
    push(server, store, "--kind", "offcpu", "--no-idle", "-u", "nginx", "--label", "host=web1")
    assert server.totals() == {("off_cpu", "nginx.service"): {"nginx;f;[wait:disk]": 7000}}
    assert [each.labels["host"] for each in server.profiles.values()] == ["web1"]


def test_second_run_sends_only_new_windows_even_from_a_clock_set_back(server, store):
    push(server, store)
    push(server, store)
    assert len(server.arrivals) == 3
    write_store(store, numbered(3, start=START - 600), numbered(4, run_id=2, start=START - 300))
    push(server, store)
    assert server.totals() == steps(0, 1, 2, 3, 4)
    assert len(server.arrivals) == counts(store)["windows_sent"] == 5


def test_follows_a_store_that_appears_and_grows(server, tmp_path):
    store = tmp_path / "store"
    with following(server.url, store) as process:
        assert "waiting for one" in process.stderr.readline()
        for index in range(3):
            write_store(store, numbered(index))
            wait_for(lambda: len(server.profiles) > index)
        assert "another lookback push" in push(server, store, status=1).stderr
        process.terminate()
        assert process.wait(30) == 0
        assert "3 sent" in process.stderr.read()
    assert server.totals() == steps(0, 1, 2) and not server.repeats


def test_window_is_held_while_its_files_are_being_written(server, tmp_path):
    contents = [cpu(WEB, "main", 10_000), wait(WEB, "main", 5, "disk")]
    store = write_store(tmp_path / "store", window(0, *contents, start=int(time.time()) - 10))
    (late,) = store.glob("profiles/offcpu/*")
    shutil.move(late, tmp_path / "late")
    push(server, store)
    assert not server.arrivals
    shutil.move(tmp_path / "late", late)
    push(server, store)
    assert {name for name, _ in server.totals()} == {"process_cpu", "off_cpu"}


def test_window_that_a_crash_left_partial_is_sent_as_it_is(server, store):
    min(store.glob("profiles/offcpu/*")).unlink()
    assert "lacks a part" in push(server, store).stderr
    assert server.totals() == steps(0, 1, 2)


def test_errors_and_time_outs_lose_nothing_and_count_nothing_twice(server, store):
    server.before = failing({0: Refusal(500), 2: Refusal(429), 4: TimeoutError()})
    server.after = failing({5: TimeoutError()})
    push(server, store, "--timeout", "500ms")
    assert server.totals() == steps(0, 1, 2)
    assert server.repeats >= 1 and counts(store)["retries"] >= 4


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_honoured(server, store, form):
    def refuse_first(number, labels):
        if number == 0:
            date = formatdate(time.time() + 2.5, usegmt=True)
            raise Refusal(429, Retry_After=1 if form == "seconds" else date)

    server.before = refuse_first
    push(server, store)
    assert server.arrivals[1] - server.arrivals[0] >= 1
    assert len(server.profiles) == 3


def test_waits_grow_while_the_server_fails(server, store):
    server.before = failing({number: Refusal(503) for number in range(3)})
    push(server, store)
    waits = [later - earlier for earlier, later in zip(server.arrivals, server.arrivals[1:4])]
    assert all(waited >= least for waited, least in zip(waits, [0.125, 0.25, 0.5], strict=True))


def test_server_that_is_down_at_first_gets_everything(store, tmp_path):
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with following(f"http://127.0.0.1:{port}", store) as process:
            assert "trying again" in process.stderr.readline()
            with Pyroscope(tmp_path, port=port) as server:
                wait_for(lambda: len(server.profiles) == 3)
                assert server.totals() == steps(0, 1, 2)


def test_kill_in_the_middle_of_a_window_resumes_there(server, tmp_path):
    services = [thread(f"app{n}", unit=f"app{n}.service") for n in range(3)]
    contents = [cpu(each, f"main;f{n}", 10_000) for each in services for n in range(4)]
    store = write_store(tmp_path / "store", window(0, *contents, start=START))
    server.before = failing({number: Refusal(503) for number in range(3, 1000)})
    with following(server.url, store, "--max-profile-samples", "2") as process:
        assert "trying again" in process.stderr.readline()
    assert len(server.profiles) == 3

    server.before = None
    push(server, store, "--max-profile-samples", "2")
    assert not server.repeats
    assert server.totals() == {
        ("process_cpu", f"app{a}.service"): {f"app{a};main;f{n}": 10**7 for n in range(4)}
        for a in range(3)
    }


@pytest.mark.parametrize(
    "status, message", [(400, "malformed profile"), (429, "Maximum active series limit exceeded")]
)
def test_permanent_refusal_is_counted_and_passed(server, store, status, message):
    server.before = failing({1: Refusal(status, message)})
    assert message in push(server, store).stderr
    push(server, store)
    assert server.totals() == steps(0, 2)
    assert len(server.arrivals) == 3 and counts(store)["profiles_refused"] == 1


def test_only_what_the_server_finds_too_old_is_passed(server, tmp_path):
    old = [numbered(index, start=START - 3 * 3600) for index in range(5)]
    store = write_store(tmp_path / "store", *old, numbered(5, start=START - 5400), numbered(6))
    server.max_age_s = 2 * 3600
    assert "passed 5 windows" in push(server, store, "--backfill", "1d").stderr
    assert server.totals() == steps(5, 6)
    assert len(server.arrivals) == 3 and counts(store)["windows_too_old"] == 5


def test_new_cursor_starts_at_the_backfill(server, store):
    push(server, store, "--backfill", "15s")
    push(server, store)
    assert server.totals() == steps(1, 2)


@pytest.mark.parametrize("stacks, name_length", [(16_001, 1), (600, 4000)])
def test_large_profile_is_split_to_the_default_limits(server, tmp_path, stacks, name_length):
    names = [f"{'f' * name_length}{number}" for number in range(stacks)]
    contents = [cpu(WEB, name, 10_000) for name in names]
    push(server, write_store(tmp_path / "store", window(0, *contents, start=START)))
    assert 1 < len(server.arrivals) == len(server.profiles)
    assert server.totals() == {
        ("process_cpu", "nginx.service"): {f"nginx;{name}": 10**7 for name in names}
    }


@pytest.mark.parametrize("limit, value", [("max_samples", 20), ("max_bytes", 1000)])
def test_profile_is_split_further_for_a_stricter_server(server, tmp_path, limit, value):
    setattr(server, limit, value)
    contents = [cpu(WEB, f"main;step{number}", 10_000) for number in range(50)]
    store = write_store(tmp_path / "store", window(0, *contents, start=START))
    push(server, store)
    assert server.totals() == steps(*range(50))
    assert len(server.profiles) > 1 and counts(store)["profiles_refused"] == 0


@pytest.mark.parametrize("from_systemd", [False, True])
@pytest.mark.parametrize("secret", ["password", "token"])
def test_authentication_and_tenant(server, store, tmp_path, secret, from_systemd):
    file = tmp_path / f"lookback-push.{secret}"
    file.write_bytes(f"\ufeff{SECRET}\r\n".encode())
    basic = base64.b64encode(f"ops:{SECRET}".encode()).decode()
    server.authorization = f"Basic {basic}" if secret == "password" else f"Bearer {SECRET}"
    server.tenant = "shop"
    options = ["--tenant", "shop"] + ["--username", "ops"] * (secret == "password")
    if from_systemd:
        push(server, store, *options, CREDENTIALS_DIRECTORY=str(tmp_path))
    else:
        push(server, store, *options, f"--{secret}-file", file)
    assert len(server.profiles) == 3


def test_wrong_secret_skips_nothing_and_a_new_one_is_picked_up(server, store, tmp_path):
    file = tmp_path / "token"
    file.write_text(SECRET)
    server.authorization = "Bearer renewed"
    log = push(server, store, "--token-file", file, status=1, LOOKBACK_DEBUG="1").stderr
    assert "401" in log and SECRET not in log
    with following(server.url, store, "--token-file", file) as process:
        assert "401" in process.stderr.readline()
        file.write_text("renewed")
        wait_for(lambda: len(server.profiles) == 3)


def test_reply_that_quotes_the_secret_is_not_logged(server, store, tmp_path):
    (tmp_path / "token").write_text(SECRET)
    server.authorization = f"Bearer {SECRET}"
    server.before = failing({0: Refusal(502, f"no upstream for {SECRET}")})
    log = push(server, store, "--token-file", tmp_path / "token").stderr
    assert "502" in log and SECRET not in log


@pytest.mark.parametrize(
    "reply",
    [Refusal(404), Refusal(307, Location="/elsewhere"), Refusal(200, Content_Type="text/html")],
)
def test_wrong_address_skips_nothing(server, store, reply):
    server.before = failing({0: reply})
    assert "--url" in push(server, store, status=1).stderr
    push(server, store)
    assert len(server.profiles) == 3


@pytest.mark.parametrize("name, trusted", [("IP:127.0.0.1", True), ("DNS:other.invalid", False)])
def test_certificate_and_its_name_are_verified(store, tmp_path, name, trusted):
    pem = tmp_path / "server.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -days 1 -subj /CN=test -addext".split()
    command += [f"subjectAltName={name}", "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    with Pyroscope(tmp_path, certificate=pem) as server:
        assert "certificate" in push(server, store, status=1).stderr
        assert not server.arrivals
        push(server, store, "--ca-file", pem, status=0 if trusted else 1)
        assert len(server.profiles) == (3 if trusted else 0)


def test_default_cursor_is_kept_for_each_tenant(server, store, tmp_path):
    for server.tenant in "a", "b", "a":
        options = ["--url", f"{server.url}/", "--dir", store, "--tenant", server.tenant]
        lookback("push", "--once", *options, XDG_STATE_HOME=str(tmp_path / "state"))
    assert len(server.arrivals) == 6


def test_damaged_cursor_is_reported_and_kept(server, store):
    Path(f"{store}.cursor").write_text("notes")
    assert "remove it" in push(server, store, status=1).stderr
    assert Path(f"{store}.cursor").read_text() == "notes" and not server.arrivals


@pytest.mark.parametrize(
    "options, message",
    [
        (["--url", f"http://ops:{SECRET}@127.0.0.1:{{port}}"], "no password"),
        (["--url", "127.0.0.1:{port}"], "http://"),
        (["--username", "ops"], "password file"),
        (["--label", "a-b=c"], "NAME=VALUE"),
        (["--label", "service_name=x"], "sets that label"),
        (["--tenant", "a\r\nX-Other: 1"], "control characters"),
    ],
)
def test_bad_options_are_refused_before_any_request(server, store, options, message):
    options = [each.format(port=server.server_port) for each in options]
    log = push(server, store, *options, status=2).stderr
    assert message in log and SECRET not in log and not server.arrivals


def test_window_with_times_is_sent_whole(server, tmp_path):
    times = [(START + second) * 10**9 for second in (1, 9)]
    samples = [dict(cpu(WEB, "main;step0", 10_000), timed=True, longest_start_ns=t) for t in times]
    store = write_store(tmp_path / "store", window(0, *samples, start=START, has_times=True))
    push(server, store, "--backfill=5s")
    assert server.totals() == {("process_cpu", "nginx.service"): {"nginx;main;step0": 2 * 10**7}}

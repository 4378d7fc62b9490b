"""The worked example of docs/waits.md."""

import contextlib
import subprocess

import pytest
from recorder import HZ, Recorder, wait_until
from servers import Postgres
from watching import ask

pytestmark = pytest.mark.slow

WAITERS = 4
HOLD_S = 5
UPDATE = "update accounts set balance = balance + 1 where id = 1"


@pytest.fixture(scope="module")
def incident():
    """The recorder once it is over, the range, and the pids of the holder and the waiters."""
    with Recorder(window="1s", frequency=HZ) as recorder, contextlib.closing(
        Postgres(recorder.cgroup)
    ) as server:

        def psql(*statements):
            commands = [f"--command={statement}" for statement in statements]
            return server.client("psql", "-XqAt", *commands, "postgres")

        def connect(*statements):
            command = psql("select pg_backend_pid()", *statements)
            return recorder.cgroup.start(command, stdout=subprocess.PIPE, text=True)

        recorder.cgroup.run(psql("create table accounts as select 1 as id, 0 as balance"))
        recorder.settle()
        since = recorder.await_window_end() + 0.25
        clients = [connect("begin", UPDATE, f"select pg_sleep({HOLD_S})", "commit")]
        sleeping = psql("select 1 from pg_stat_activity where wait_event = 'PgSleep'")
        wait_until(lambda: subprocess.check_output(sleeping), "the row is locked")
        clients += [connect(UPDATE) for _ in range(WAITERS)]
        holder, *waiters = (int(client.communicate()[0].split()[0]) for client in clients)
        yield recorder, ["--since", f"@{since}"], holder, waiters


def pids(holder):
    return sorted(thread["pid"] for thread in holder["threads"])


def check_ends_in_the_sleep(chain, holder):
    (step,) = [step for step in chain if pids(step) == [holder]]
    assert step["activity"]["reason"] == "sleep" and "pg_sleep" in step["activity"]["frames"]


def test_why_leads_from_the_waiters_to_the_backend_that_held_the_row(incident):
    recorder, during, holder, waiters = incident
    waits = ask(recorder, "why", "--comm=postgres", *during)["waits"]
    assert waits[0]["reason"] == "lock" and "ProcSleep" in waits[0]["frames"]
    assert pids(waits[0]) == sorted(waiters)
    check_ends_in_the_sleep(waits[0]["chain"], holder)


def test_why_leads_there_from_each_waiter_alone(incident):
    recorder, during, holder, waiters = incident
    for waiter in waiters:
        wait = ask(recorder, "why", "--pid", waiter, *during)["waits"][0]
        check_ends_in_the_sleep(wait["chain"], holder)


def test_why_leads_there_from_the_clients(incident):
    recorder, during, holder, _ = incident
    wait = ask(recorder, "why", "--comm=psql", *during)["waits"][0]
    assert wait["reason"] == "network"
    check_ends_in_the_sleep(wait["chain"], holder)

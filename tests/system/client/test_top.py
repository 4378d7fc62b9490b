import pytest
from paths import LOOKBACK
from stores import counters, cpu, lookback, lookback_json, thread, wait, window
from terminal import Terminal

MAIN = thread("server", 100, unit="server.service")
WORKER = thread("server", 100, 101, name="worker", unit="server.service")
SLEEPER = thread("sleeper", 200)
HOST = dict(user_us=16_000_000, system_us=4_000_000, idle_us=16_000_000, steal_us=4_000_000)


@pytest.fixture(scope="module")
def store(make_store):
    usual = [
        counters(MAIN, user_us=1_000_000, blocked_us=9_000_000, voluntary=50),
        counters(WORKER, user_us=6_000_000, system_us=2_000_000, runnable_us=2_000_000),
        counters(SLEEPER, blocked_us=10_000_000, migrations=1, minor_faults=7, major_faults=2),
        cpu(MAIN, "main;accept", 1_000_000),
        cpu(WORKER, "run;handle;hash", 6_000_000),
        cpu(WORKER, "run;handle;send_[k]", 2_000_000),
        wait(SLEEPER, "main;nap;schedule_[k]", 10_000_000, "sleep"),
    ]
    # This one calls exec, and is gone by the next window.
    brief = [counters(thread("sh", 300), user_us=1000), counters(thread("gzip", 300), user_us=9000)]
    return make_store(window(0, *usual, *brief, host=HOST), window(1, *usual, host=HOST))


def rows(store, *arguments):
    return lookback_json("top", "--dir", store, *arguments)["rows"]


def test_process_sums_its_threads(store):
    server, gzip, sleeper = rows(store)
    assert (server["pid"], server["threads"], server["cpu_percent"]) == (100, 2, 90)
    assert (server["user_us"], server["system_us"]) == (14_000_000, 4_000_000)
    assert (server["runnable_us"], server["voluntary_switches"]) == (4_000_000, 100)
    assert (server["hottest"], sleeper["hottest"], sleeper["major_faults"]) == ("hash", None, 4)
    assert (gzip["process"], gzip["threads"], gzip["cpu_us"]) == ("gzip", 1, 10_000)


def test_piped_table_has_the_host_and_every_column(store):
    host, _, titles, first, *_ = lookback("top", "--dir", store).stdout.splitlines()
    assert host.startswith("4 CPUs: 40.0% user, 10.0 sys, 40.0 idle, 0.0 iowait, 0.0 irq, 0.0 soft")
    assert "10.0 steal" in host
    assert titles.split()[2:8] == ["THR", "CPU%", "USER%", "SYS%", "RUNNABLE", "BLOCKED"]
    assert first.split() == "100 server 2 90.0 70.0 20.0 4s 18s 100 0 0 0 - - - 67% hash".split()


def test_host_line_is_abbreviated_to_fit(store):
    host = lookback("top", "--dir", store, COLUMNS="80").stdout.splitlines()[0]
    assert host == "4 CPUs: 40.0% us, 10.0 sy, 40.0 id, 0.0 wa, 0.0 hi, 0.0 si, 10.0 st; 0 cs/s"


def test_grouping_sorting_and_selecting(store):
    assert [row["tid"] for row in rows(store, "--by", "thread", "-n", "2")] == [101, 100]
    assert rows(store, "--by", "unit")[0]["unit"] == "server.service"
    assert rows(store, "--sort", "faults")[0]["pid"] == 200
    assert rows(store, "--kind", "offcpu")[0]["hottest"] == "nap"
    assert [row["selected"] for row in rows(store, "--match", "send")] == [4_000_000]


def test_text_has_only_weights():
    top = lookback_json("top", "--input", "-", stdin="a;f 1\nb;g 5\nb;h 2\n")
    assert [(r["process"], r["selected"], r["hottest"]) for r in top["rows"]] == [
        ("b", 7, "g"),
        ("a", 1, "f"),
    ]


@pytest.fixture
def terminal(store, tmp_path):
    with Terminal(tmp_path / "tmux", LOOKBACK, "top", "--dir", store, "--last", "10s") as terminal:
        terminal.expect("4 CPUs", "server", "sleeper", "22:20:10 to 22:20:20")
        yield terminal


def test_live_drills_from_process_to_callers_and_back(terminal):
    terminal.expect("> server 100", "TID", "worker", without="sleeper", keys=["Enter"])
    terminal.expect("> worker 101", "75.0%", "hash", without="accept", keys=["Enter"])
    terminal.expect("> send", "CALLERS", "└─ handle", without="hash", keys=["Down", "Enter"])
    terminal.expect("CALLEES", without="handle", keys=["s"])
    terminal.expect("PID", "sleeper", keys=["Left"] * 3)
    terminal.expect("exit status 0", keys=["q"])


def test_live_changes_kind_searches_and_steps_in_time(terminal):
    terminal.expect("offcpu", "100% nap", keys=["k"])
    terminal.expect("/serv", "server", without="sleeper", keys=["/", "serv", "Enter"])
    terminal.expect("sleeper", without="gzip", keys=["Escape"])
    terminal.expect("22:20:00 to 22:20:10", "gzip", keys=["["])
    terminal.expect("22:20:10 to 22:20:20", without="gzip", keys=["]"])
    terminal.expect("22:20:00 to 22:20:20", keys=["+"])
    terminal.expect("step back and forward", keys=["?"])


def test_live_follows_the_size_of_the_terminal(terminal):
    terminal.expect("MIGR")
    terminal.tmux("resize-window", "-x", "70", "-y", "10")
    terminal.expect("RUNNABLE", "hash", "Enter open", without="MIGR")
    terminal.tmux("resize-window", "-x", "5", "-y", "2")
    terminal.expect("cpu", "Enter", without="RUNNABLE")
    terminal.tmux("resize-window", "-x", "110", "-y", "24")
    terminal.expect("MIGR")

"""Ranges, selections, the line on stderr, and save, all seen through folded text."""

import time

import pytest
from stores import START, cpu, faults, frame, lookback, thread, wait, window

WEB = thread("nginx", 10, user="www", uid=33, unit="nginx.service", cgroup="/web/nginx.service")
WRITER = thread("postgres", 20, 21, name="walwriter", container="abcdef0123456789", cgroup="/db")
CHECKER = thread("postgres", 20, 22, name="checkpointer", cgroup="/db")


def folded(store, *arguments, **options):
    lines = lookback("folded", "--dir", store, *arguments, **options).stdout.splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


@pytest.fixture(scope="module")
def minutes(make_store):
    """Ten minutes from 22:20 UTC, each with a function named after it."""
    return make_store(*(window(i, cpu(WEB, f"m{i}", 10_000), seconds=60) for i in range(10)))


@pytest.fixture(scope="module")
def mixed(make_store):
    contents = [
        cpu(WEB, "main;serve;write_[k]", 30_000),
        cpu(WRITER, "main;flush", 20_000),
        cpu(CHECKER, "main;check", 10_000),
        wait(WEB, "main;epoll_wait", 900_000, "poll", syscall=232),
        wait(WRITER, "main;fsync", 50_000, "disk", syscall=74, waker=CHECKER, waker_stack="a;b"),
        faults(WEB, "main;grow", 7),
    ]
    return make_store(window(0, *contents), window(1, *contents))


@pytest.mark.parametrize(
    "arguments, first, last",
    [
        ([], 5, 9),
        (["--last", "90s"], 8, 9),
        (["--last", "1h30m"], 0, 9),
        (["--last", "2min", "--until", f"@{START + 180}"], 1, 2),
        (["--since", f"@{START + 61}.5", "--until", f"@{START + 121}"], 1, 2),
        (["--since", "2023-11-14 22:27"], 7, 9),
        (["--since", "2023-11-14 22:21:30", "--until", "22:23"], 1, 2),
        (["--since", "2023-11-14T23:28:00+01:00"], 8, 9),
        (["--since", "2023-11-14T17:28:00.250-0500"], 8, 9),
        (["--until", "2023-11-14T22:22:00Z"], 0, 1),
        (["--since", "22:27"], 7, 9),
        (["--since", "22:21:30", "--until", "22:23"], 1, 2),
        (["--until", "22:33"], 8, 9),
        (["--since", "2023-11-14", "--until", "2023-11-14 22:21 UTC"], 0, 0),
    ],
)
def test_range_widens_to_whole_windows(minutes, arguments, first, last):
    assert list(folded(minutes, *arguments)) == [f"nginx;m{i}" for i in range(first, last + 1)]


def test_times_are_local(minutes):
    result = lookback("folded", "--dir", minutes, "--since", "2023-11-15 07:29", TZ="JST-9")
    assert result.stdout == "nginx;m9 10000\n"
    assert "2023-11-15 07:29:00 to 07:30:00" in result.stderr


def test_relative_times_count_back_from_now(make_store):
    now = int(time.time())
    hour = time.gmtime(now).tm_hour
    zone = f"XXX{hour - 12:+d}"  # where it is just past noon
    ages = {"recent": 300, "morning": 3 * 3600, "yesterday": 20 * 3600, "before": 40 * 3600}
    store = make_store(
        *(
            window(0, cpu(WEB, name, 10_000), start=now - age, run_id=age)
            for name, age in reversed(ages.items())
        )
    )
    for arguments, expected in [
        (["--since", "-10m"], ["recent"]),
        (["--since", "4 hours ago", "--until", "1h ago"], ["morning"]),
        (["--since", "08:00", "--until", "now"], ["morning", "recent"]),
        (["--since", "08:00", "--until", "23:00"], ["morning", "recent"]),
        (["--since", "15:00", "--until", "01:00"], ["yesterday"]),
        (["--since", "yesterday", "--until", "today"], ["yesterday"]),
        (["--since", "yesterday 18:00"], ["morning", "recent"]),
    ]:
        assert list(folded(store, *arguments, TZ=zone)) == [f"nginx;{name}" for name in expected]


def test_output_is_sorted_and_merged(mixed):
    assert lookback("folded", "--dir", mixed, "--kind", "wall").stdout == (
        "nginx;main;epoll_wait;[wait:poll] 1800000\n"
        "nginx;main;serve;write_[k] 60000\n"
        "postgres;main;check 20000\n"
        "postgres;main;flush 40000\n"
        "postgres;main;fsync;[wait:disk] 100000\n"
    )


@pytest.mark.parametrize(
    "arguments, functions",
    [
        ("--pid 20", "check flush"),
        ("-p 10 -p 20", "check flush serve"),
        ("-t 10,22", "check serve"),
        ("--comm post*", "check flush"),
        ("--thread wal*", "flush"),
        ("--user www", "serve"),
        ("--user 33", "serve"),
        ("-u nginx", "serve"),
        ("--cgroup /web", "serve"),
        ("--container abcdef012345", "flush"),
        ("--comm postgres --exclude flu", "check"),
        ("--match ^(write|check)", "check serve"),
        ("--no-idle", "fsync"),
        ("--kind wall --no-idle", "check flush fsync serve"),
        ("--reason poll", "epoll_wait"),
        ("--kind faults", "grow"),
    ],
)
def test_filters(mixed, arguments, functions):
    stacks = folded(mixed, *arguments.split())
    assert sorted(stack.split(";")[2] for stack in stacks) == functions.split()


def test_counts_labels_and_wakers(mixed):
    assert folded(mixed, "-t", "21", "--count", "ms") == {"postgres;main;flush": 40}
    assert folded(mixed, "-t", "21", "--count", "samples") == {"postgres;main;flush": 4}
    assert list(folded(mixed, "-p", "10", "--by", "unit")) == [
        "[unit:nginx.service];nginx;main;serve;write_[k]"
    ]
    (stack,) = folded(mixed, "-t", "21", "--wakers")
    assert stack.startswith("postgres;main;fsync;[wait:disk];--;b_[w];a_[w];postgres")


def test_stores_of_two_hosts_merge_and_a_copy_counts_once(make_store, mixed):
    other = make_store(window(0, cpu(WRITER, "main;flush", 5_000), run_id=2))
    assert folded(mixed, "--dir", other, "--dir", mixed)["postgres;main;flush"] == 45_000


def test_stderr_gives_range_gap_losses_and_hints(make_store):
    java = thread("java", hint="start it with -XX:+PreserveFramePointer")
    contents = [
        cpu(java, "main", 700_000),
        cpu(java, "[truncated];leaf", 200_000),
        cpu(thread("[lost]", 0), "[lost]", 100_000),
    ]
    store = make_store(*(window(i, *contents, lost={"cpu": 100_000}) for i in (0, 1, 5)))
    assert lookback("folded", "--dir", store, "--kind", "wall").stderr.splitlines() == [
        "lookback: wall, 2023-11-14 22:20:00 to 22:21:00 (30s recorded); "
        "gap of 30s from 2023-11-14 22:20:20; 10.0% lost; 20.0% in truncated stacks; "
        "waits under 10ms sampled",
        "lookback: java: start it with -XX:+PreserveFramePointer",
    ]


def test_nameless_answer_says_which_symbols_to_install(make_store):
    stripped = frame("[libz.so.1+0x10]@/usr/lib/libz.so.1", nameless=True)
    store = make_store(window(0, cpu(WEB, ["main", stripped], 30_000), cpu(WEB, "main", 10_000)))
    notes = lookback("folded", "--dir", store).stderr
    assert "75% is in functions without names" in notes and "of /usr/lib/libz.so.1" in notes


def test_empty_selection_says_what_there_is(mixed):
    holds = "the store holds 2023-11-14 22:20:00 to 22:20:20"
    no_match = lookback("folded", "--dir", mixed, "--comm", "redis")
    no_range = lookback("folded", "--dir", mixed, "--since", "-1m")
    assert no_match.stdout == no_range.stdout == ""
    assert "nginx" in no_match.stderr and "postgres" in no_match.stderr
    assert holds in no_match.stderr and holds in no_range.stderr


def test_cut_file_is_skipped_and_named(make_store):
    store = make_store(*(window(i, cpu(WEB, f"w{i}", 10_000)) for i in range(2)))
    cut = sorted(store.glob("profiles/cpu/*"))[0]
    cut.chmod(0o600)
    cut.write_bytes(cut.read_bytes()[:-9])
    result = lookback("folded", "--dir", store)
    assert result.stdout == "nginx;w1 10000\n"
    assert cut.name in result.stderr


def test_save_keeps_every_kind_of_just_the_range(mixed, tmp_path):
    lookback("save", "--dir", mixed, "--last", "5s", "-o", tmp_path / "kept")
    for kind in ("cpu", "offcpu", "faults"):
        view = ["--kind", kind, "--by", "thread", "--wakers"]
        assert folded(tmp_path / "kept", *view) == folded(mixed, "--last", "5s", *view) != {}


def test_saves_add_up_without_doubling(minutes, tmp_path):
    for last in ("2m", "3m"):
        lookback("save", "--dir", minutes, "--last", last, "-o", tmp_path)
    assert folded(tmp_path) == {f"nginx;m{i}": 10_000 for i in (7, 8, 9)}

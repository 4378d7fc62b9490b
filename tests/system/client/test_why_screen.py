"""What `why` puts on its first screen, on stores with known contents."""

import re

import pytest
from stores import NS, START, cpu, frame, lookback, lookback_json, thread, wait, window

MS = 1000
SECOND = 1000 * MS
LOCK = "pthread_mutex_lock@/lib/libc.so.6"
POLL = "main;loop;epoll_wait@/lib/libc.so.6"
APP = thread("app", 10)


def why(store, *words):
    return lookback_json("why", "--dir", store, *words)


def text(store, *words, **environment):
    return lookback("why", "--dir", store, *words, **environment).stdout


def entries(screen):
    return re.findall(r"^\d+\. (\w+ [\d.]+\w+)", screen, re.MULTILINE)


def worker(number):
    return thread("app", 10, 11 + number, name=f"worker{number}")


@pytest.mark.parametrize(
    "reason, ms, count, running_ms, seconds, shown",
    [
        ("runqueue", 30, 10, 5000, 10, False),
        ("runqueue", 30, 10, 20, 10, False),  # more than it ran, and still too little to notice
        ("runqueue", 180, 60, 120, 60, False),  # the same host, asked about a minute
        ("runqueue", 300, 100, 9000, 10, False),
        ("runqueue", 300, 1, 9000, 10, True),
        ("runqueue", 3000, 1000, 5000, 10, True),
        ("lock", 300, 1, 9000, 10, True),
        ("lock", 300, 100, 9000, 10, True),
        ("lock", 100, 100, 9000, 10, False),
        ("disk", 400, 20, 100, 600, True),  # a mostly idle service, at a fifth of its speed
        ("disk", 20, 2, 10, 10, False),
    ],
)
def test_which_waits_stand_out(make_store, reason, ms, count, running_ms, seconds, shown):
    samples = (
        wait(APP, "main;serve;step", ms * MS, reason, count),
        cpu(APP, "main;serve", running_ms * MS),
        wait(APP, POLL, seconds * SECOND - (ms + running_ms) * MS, "poll", 100),
    )
    store = make_store(window(0, *samples, seconds=seconds))
    answer = why(store)
    assert (len(answer["waits"]), answer["more"]["waits"]) == (shown, not shown)
    assert ("No wait stands out." in text(store)) != shown
    for option in "--limit=1", "--limit=0", f"--reason={reason}":
        assert [each["total"] for each in why(store, option)["waits"]] == [ms * MS]


def test_a_lock_that_is_taken_in_many_places_stands_out(make_store):
    waits = [wait(APP, f"main;place{n};{LOCK}", 40 * MS, "lock", 4) for n in range(50)]
    answer = why(make_store(window(0, *waits, cpu(APP, "main", 8 * SECOND))))
    assert (len(answer["waits"]), answer["more"]["waits"]) == (5, 45)


def test_a_larger_wait_that_does_not_stand_out_hides_no_other(make_store):
    samples = (
        wait(APP, "main;work", 500 * MS, "runqueue", 500),
        cpu(APP, "main;work", 9500 * MS),
        wait(worker(0), f"run;get;{LOCK}", 300 * MS, "lock"),
    )
    assert entries(text(make_store(window(0, *samples)))) == ["lock 300ms"]


def held_up(holder_s, *waiters_s):
    """A holder writes to the disk under a lock, which others want in different functions."""
    holder, began = thread("app", 10, 99, name="holder"), {"longest_start_ns": START * NS}
    woken = {"waker": holder, "waker_stack": "run;save;unlock", **began}
    return wait(holder, "run;save;fsync", holder_s * SECOND, "disk", **began), *(
        wait(worker(n), f"run;user{n};{LOCK}", seconds * SECOND, "lock", **woken)
        for n, seconds in enumerate(waiters_s)
    )


def test_one_cause_takes_one_entry_and_leaves_the_rest_to_others(make_store):
    others = [wait(worker(9 + n), f"run;load{n};read", (900 - n) * MS, "disk") for n in range(6)]
    store = make_store(window(0, *held_up(7, 9, 8), *others))
    screen = text(store)
    assert entries(screen) == ["lock 9s", *(f"disk {900 - n}ms" for n in range(4))]
    assert (
        "   same cause: lock 8s, worker1/12 in user1\n"
        "   on this chain: disk 7s, holder/99 in fsync\n\n2. disk"
    ) in screen
    answer = why(store)
    links = [(each["folded_under"], each["cause_of"]) for each in answer["waits"]]
    assert links == [(None, None), (1, None), (1, 1), *4 * [(None, None)]]
    assert answer["more"]["waits"] == 2
    assert len(entries(text(store, "--limit=0"))) == 9


def test_a_cause_that_ranks_first_has_its_victims_under_it(make_store):
    screen = text(make_store(window(0, *held_up(9, 5, 4))))
    assert entries(screen) == ["disk 9s"] and screen.count("same cause: lock") == 2


def test_numbers_of_waits_hold_when_some_between_are_left_out(make_store):
    hog = thread("hog", 50)
    starved = [wait(thread(f"job{n}"), "main", 9500 * MS - n, "runqueue") for n in range(7)]
    answer = why(make_store(window(0, cpu(hog, "main", 10 * SECOND), *starved, *held_up(7, 9))))
    links = [(each["reason"], each["folded_under"], each["cause_of"]) for each in answer["waits"]]
    assert links == [
        ("runqueue", None, None),
        *4 * [("runqueue", 1, None)],
        ("lock", None, None),
        ("disk", 6, 6),
    ]
    assert answer["more"]["waits"] == 2


def test_an_entry_shows_only_the_callers_that_its_threads_share(make_store):
    waits = [
        wait(worker(n), f"main;{caller};get;take;{LOCK}", seconds * SECOND, "lock")
        for n, (caller, seconds) in enumerate([("buy", 7), ("sell", 3)])
    ]
    (lock,) = why(make_store(window(0, *waits)))["waits"]
    assert lock["frames"] == ["pthread_mutex_lock", "take", "get"]


def test_time_on_a_run_queue_is_not_put_under_one_threads_stack(make_store):
    waits = [
        wait(worker(n), f"main;serve;{leaf}", seconds * SECOND, "runqueue")
        for n, (leaf, seconds) in enumerate([("compress", 7), ("parse", 3)])
    ]
    (queued,) = why(make_store(window(0, *waits)))["waits"]
    assert queued["frames"] == queued["stack"] == ["serve", "main"]


@pytest.mark.parametrize("label", ["script", "unit"])
def test_two_programs_with_one_name_are_two_waits_each_with_its_own_past(make_store, label):
    def both(index, first_s, second_s):
        programs = thread("python3", 10, **{label: "a"}), thread("python3", 20, **{label: "b"})
        samples = []
        for who, seconds in zip(programs, (first_s, second_s)):
            samples += [wait(who, f"main;get;{LOCK}", seconds * SECOND, "lock")]
            samples += [cpu(who, "main", (10 - seconds) * SECOND)]
        return window(index, *samples)

    waits = why(make_store(both(0, 1, 4), both(1, 6, 4)), "--last=10s")["waits"]
    found = [([who[label] for who in each["threads"]], each["before"]) for each in waits]
    assert found == [(["a"], SECOND), (["b"], 4 * SECOND)]


def test_the_header_counts_idle_threads_apart(make_store):
    idlers = [wait(worker(n), POLL, 10 * SECOND, "poll") for n in range(1, 30)]
    ticker = wait(worker(0), POLL, 9990 * MS, "poll"), cpu(worker(0), "main;tick", 10 * MS)
    busy = cpu(APP, "main", 6 * SECOND), wait(APP, f"main;get;{LOCK}", 4 * SECOND, "lock")
    store = make_store(window(0, *idlers, *ticker, *busy))
    assert text(store).startswith(
        "app[10]: running 6s (60%), runnable 0s (0%), blocked 4s (40%)\n"
        "   lock 4s (40%)\n   not counting 30 idle threads\n"
    )
    answer = why(store)
    assert len(answer["threads"]) == 31 and sum(answer["time"].values()) == 310 * SECOND
    assert answer["active"]["time"] == {"running": 6 * SECOND, "runnable": 0, "blocked": 4 * SECOND}
    assert [who["tid"] for who in answer["active"]["threads"]] == [10]


def test_threads_that_each_do_little_of_much_work_are_not_idle(make_store):
    samples = [cpu(APP, "main", 2 * SECOND)]
    for number in range(20):
        samples += [cpu(worker(number), "run", 90 * MS)]
        samples += [wait(worker(number), POLL, 9910 * MS, "poll")]
    answer = why(make_store(window(0, *samples)))
    assert answer["active"]["time"] == answer["time"]


def source(kind, *functions):
    """Each is "name path"."""
    return [
        frame(f"{name} ({path.split('/')[-1]})", kind=kind, module=path, file=path)
        for name, path in map(str.split, functions)
    ]


def python(*functions):
    return [*source("interpreted", *functions), "sock_recv", "recv@/lib/libc.so.6"]


PACKAGES = "/srv/venv/lib/python3.12/site-packages"
REQUESTS = (
    f"get {PACKAGES}/requests/api.py",
    f"send {PACKAGES}/requests/adapters.py",
    f"urlopen {PACKAGES}/urllib3/connectionpool.py",
    *(f"step{n} /usr/lib/python3.12/http/client.py" for n in range(8)),
    "_read_status /usr/lib/python3.12/http/client.py",
)
HTTP = "recv ← _read_status (client.py) ← … ← get (api.py) ← checkout (app.py)"
STACKS = {
    "python": (
        python(f"dispatch {PACKAGES}/flask/app.py", "checkout /srv/app.py", *REQUESTS),
        HTTP,
    ),
    "installed": (
        python("<module> /srv/venv/bin/shop", f"pay {PACKAGES}/shop/pay.py", *REQUESTS[3:]),
        "recv ← _read_status (client.py) ← … ← step0 (client.py) ← pay (pay.py)",
    ),
    "node": (
        source(
            "jit",
            "checkout /srv/app.js",
            "load /srv/node_modules/conf/index.js",
            "readFileSync node:fs",
            "readSync node:fs",
        )
        + ["uv_fs_read", "read@/lib/libc.so.6"],
        "read ← readSync (node:fs) ← … ← load (index.js) ← checkout (app.js)",
    ),
    "java": (
        "com.shop.Cart.pay_[j];org.postgresql.Statement.execute_[j];Interpreter_[j];"
        "java.io.BufferedInputStream.fill_[j];java.net.Socket.read_[j];read@/lib/libc.so.6",
        "read ← java.net.Socket.read ← … ← org.postgresql.Statement.execute ← com.shop.Cart.pay",
    ),
    "go": (
        "runtime.main;main.main;shop/store.Save;log.Println;bufio.(*Writer).Flush;"
        "os.(*File).Write;syscall.Write",
        "syscall.Write ← os.(*File).Write ← … ← log.Println ← shop/store.Save ← main.main",
    ),
    "shared": (
        "main;report;PQexec@/lib/libpq.so.5;PQgetResult@/lib/libpq.so.5;SSL_read@/lib/libssl.so.3;"
        "BIO_read@/lib/libcrypto.so.3;read@/lib/libc.so.6",
        "read ← BIO_read ← … ← PQexec ← report ← main",
    ),
    "stripped": (
        [frame(f"[app+0x{n}]", nameless=1) for n in range(5)] + ["PQexec@/lib/libpq.so.5"],
        "PQexec ← [app+0x4] ← …",
    ),
}


@pytest.mark.parametrize("columns", ["120", "50"])
@pytest.mark.parametrize("stack, shown", STACKS.values(), ids=STACKS)
def test_frames_reach_the_programs_own_function(make_store, stack, shown, columns):
    store = make_store(window(0, wait(APP, stack, 5 * SECOND, "network")))
    lines = (
        text(store, COLUMNS=columns).partition("\n   in ")[2].partition("└")[0].replace("_[j]", "")
    )
    found = " ".join(lines.split())
    assert found == shown or (columns == "50" and found == shown.rpartition(" ← main")[0])
    assert "…" not in why(store)["waits"][0]["frames"]


def test_callers_of_one_library_are_different_waits(make_store):
    waits = [
        wait(worker(n), python(f"{caller} /srv/app.py", *REQUESTS), (5 - n) * SECOND, "network")
        for n, caller in enumerate(["checkout", "search"])
    ]
    found = [each["frames"][-1] for each in why(make_store(window(0, *waits)))["waits"]]
    assert found == ["checkout (app.py)_[j]", "search (app.py)_[j]"]


def test_a_nameless_caller_still_tells_waits_apart(make_store):
    def stack(caller):
        return [frame(f"[app+0x{n}]", nameless=1) for n in (caller, 9)] + [LOCK]

    waits = [wait(worker(n), stack(n), 5 * SECOND, "lock") for n in range(2)]
    assert len(why(make_store(window(0, *waits)))["waits"]) == 2

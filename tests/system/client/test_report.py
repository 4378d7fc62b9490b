import random
import unicodedata
from collections import Counter

import pytest
from stores import cpu, faults, lookback, lookback_json, thread, wait, window

APP = thread("app", unit="app.service")
LIBC = "@/usr/lib/libc.so.6"


@pytest.fixture(scope="module")
def store(make_store):
    return make_store(
        window(
            0,
            cpu(APP, "main;A", 200_000),
            cpu(APP, "main;A;B", 500_000),
            cpu(APP, "main;C;C;C", 200_000),
            cpu(APP, "main;C;read_[k]", 100_000),
            wait(APP, f"main;sync;fsync{LIBC};schedule_[k]", 600_000, "disk", 3, syscall=74),
            wait(APP, f"main;take;futex{LIBC};schedule_[k]", 400_000, "lock", 100, syscall=202),
            faults(APP, "main;touch", 1234),
        )
    )


def shares(*arguments, **options):
    rows = lookback_json("report", *arguments, **options)["functions"]
    return {row["function"]: (row["total_percent"], row["self_percent"]) for row in rows}


def tree(store, direction, name):
    nodes = lookback_json("report", "--dir", store, f"--{direction}", name)[direction]
    return [(node["depth"], node["function"], node["total_percent"]) for node in nodes]


def test_recursion_counts_once(store):
    assert shares("--dir", store) == {
        "B": (50, 50),
        "A": (70, 20),
        "C": (30, 20),
        "read": (10, 10),
        "main": (100, 0),
    }


def test_table_has_every_column(store):
    lines = lookback("report", "--dir", store).stdout.splitlines()
    assert lines[0].split() == "TOTAL SELF TIME PROCESS MODULE SPACE FUNCTION".split()
    assert lines[1].split() == ["50.0%", "50.0%", "500ms", "█" * 10, "app", "app", "user", "B"]
    assert lines[4].split()[-3:] == ["[kernel]", "kernel", "read"]


def test_sort_and_limit(store):
    assert list(shares("--dir", store, "--sort", "total", "-n", "2")) == ["main", "A"]


def test_wait_belongs_to_the_function_that_made_it(store):
    found = shares("--dir", store, "--kind", "offcpu")
    assert list(found)[:2] == ["sync", "take"]
    assert found["sync"] == (60, 60) and found["fsync"] == found["[wait:disk]"] == (60, 0)


def test_faults_are_counted(store):
    report = lookback_json("report", "--dir", store, "--kind", "faults")
    assert (report["unit"], report["functions"][0]["self"]) == ("faults", 1234)


def test_callers_end_in_the_process(store):
    assert tree(store, "callers", "B") == [
        (0, "B", 50),
        (1, "A", 50),
        (2, "main", 50),
        (3, "app", 50),
    ]


def test_callees_are_ranked(store):
    assert tree(store, "callees", "ma*") == [
        (0, "main", 100),
        (1, "A", 70),
        (2, "B", 50),
        (1, "C", 30),
        (2, "C", 20),
        (3, "C", 20),
        (2, "read", 10),
    ]
    text = lookback("report", "--dir", store, "--callees", "main").stdout
    assert "├─ A" in text and "│  └─ B" in text and "└─ C" in text


def test_unknown_function_gets_a_suggestion(store):
    result = lookback("report", "--dir", store, "--callers", "rea")
    assert result.stdout == "" and "there is read" in result.stderr


def test_by_syscall_gives_counts_and_lengths(store):
    groups = lookback_json("report", "--dir", store, "--by", "syscall")["groups"]
    assert [
        (g["syscall"], g["total"], g["count"], g["longest_us"], g["hottest"]) for g in groups
    ] == [
        ("fsync", 600_000, 3, 200_000, "sync"),
        ("futex", 400_000, 100, 4_000, "take"),
    ]
    row = lookback("report", "--dir", store, "--by", "syscall,unit").stdout.splitlines()[1].split()
    assert row[3:] == ["3", "200ms", "200ms", "fsync", "app.service", "sync", "(100%)"]


def test_mean_wait_is_no_longer_than_the_longest(make_store):
    app = thread("app")
    going_on = wait(app, "main;nap", 9_000_000, "sleep", 0, unfinished=True)
    store = make_store(window(0, going_on, wait(app, "main;doze", 2_000_000, "sleep")))
    row = lookback("report", "--dir", store, "--by", "reason").stdout.splitlines()[1].split()
    assert row[3:6] == ["1", "9s", "9s"]


@pytest.mark.parametrize("limit", [0, 1, 7, 50])
def test_random_stacks_agree_with_a_plain_sum(limit):
    chance = random.Random(limit)
    own, total, text = Counter(), Counter(), ""
    for _ in range(500):
        process = f"p{chance.randrange(3)}"
        stack = [f"f{chance.randrange(30)}" for _ in range(chance.randint(1, 12))]
        weight = chance.randint(1, 10**6)
        text += f"{process};{';'.join(stack)} {weight}\n"
        own[process, stack[-1]] += weight
        total.update({(process, name): weight for name in stack})
    rows = lookback_json("report", "--input", "-", "-n", limit, stdin=text)["functions"]
    expected = sorted(((own[key], total[key], key) for key in total), reverse=True)
    found = [(row["self"], row["total"], (row["process"], row["function"])) for row in rows]
    assert found == expected[: limit or None]


VIEWS = [
    ["report"],
    ["report", "--by", "thread"],
    ["report", "--callees", "main"],
    ["top"],
    ["top", "--by", "thread"],
    ["timeline"],
    ["diff", "--last", "10s", "--against", "10s"],
]


@pytest.fixture(scope="module")
def hostile(make_store):
    evil = thread('\x1b[2J"</b>\n', name="%s%n\u202e\x9b", hint="\x1b]0;title\x07")
    return make_store(
        window(0, cpu(evil, "main", 10_000)),
        window(1, cpu(evil, ["main", '\x1b[31m"\\</script>' + "漢字" * 100], 5_000_000)),
    )


@pytest.mark.parametrize("view", VIEWS, ids=" ".join)
def test_hostile_names_stay_text_and_fit_the_width(hostile, view):
    for columns in (60, 80, 132):
        result = lookback(*view, "--dir", hostile, COLUMNS=str(columns))
        text = (result.stdout + result.stderr).replace("\n", "")
        assert '?[2J"<' in text or "漢字" in text
        assert not [c for c in text if unicodedata.category(c) in ("Cc", "Cf")]
        for line in result.stdout.splitlines():
            assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= columns
    assert '?[31m"\\\\</script>漢字' in repr(lookback_json(*view, "--dir", hostile))


@pytest.mark.parametrize("view", VIEWS, ids=" ".join)
def test_empty_selection_is_still_json(hostile, view):
    for nothing in (["--comm", "nobody"], ["--until", "@1000"]):
        assert lookback_json(*view, "--dir", hostile, *nothing)["total"] == 0
        assert "the store holds" in lookback(*view, "--dir", hostile, *nothing).stderr


def test_system_calls_have_the_names_of_the_processor_that_recorded_them(make_store):
    arm64 = make_store(
        window(
            0,
            wait(APP, "main;take", 300_000, "lock", syscall=98, syscall_name="futex"),
            wait(APP, "main;ask", 100_000, "other", syscall=202),
            processor=183,
            run_id=2,
        )
    )
    x86 = make_store(window(0, wait(APP, "main;take", 400_000, "lock", syscall=202)))
    groups = lookback_json("report", "--dir", arm64, "--dir", x86, "--by", "syscall")["groups"]
    assert {g["syscall"]: g["total"] for g in groups} == {"futex": 700_000, "syscall_202": 100_000}

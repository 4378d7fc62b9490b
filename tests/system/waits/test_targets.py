"""What waits were on: sockets, pipes, files and locks."""

import contextlib
import json
import re
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from fuse import Mount
from paths import PROGRAMS, ROOT
from recorder import EMULATED
from watching import ask, groups_at_rest, record_for

pytestmark = pytest.mark.in_guests

PYTHON = sys.executable
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
# What a process keeps of one reason in a window.
TARGETS_MAX = 64


def by_target(recorder, *selection):
    groups = ask(recorder, "report", "--by=target", "--limit=0", *selection)["groups"]
    return {group["target"]: group["total"] for group in groups}


@pytest.fixture(scope="module")
def awaiters(recorder, tmp_path_factory):
    command = [PYTHON, ROOT / "tests/programs/awaiters.py", tmp_path_factory.mktemp("awaiters")]
    process = recorder.cgroup.start(command, **PIPES)
    truth = json.loads(process.stdout.readline())
    groups = groups_at_rest(recorder, len(truth["during"]) + 1, f"--pid={process.pid}")
    shown = recorder.query("stacks", f"--pid={process.pid}")
    since = recorder.await_window_end()
    # So that the part of each wait that has its end is too long to be missed.
    time.sleep(0.1)
    print(file=process.stdin)
    assert process.stdout.readline()
    selection = [f"--pid={process.pid}", f"--since=@{since}"]
    ended = ask(recorder, "report", "--by=thread,reason,target", "--limit=0", *selection)["groups"]
    process.kill()
    return SimpleNamespace(truth=truth, groups=groups, shown=shown, ended=ended)


def test_a_wait_that_has_not_ended_has_its_target(awaiters):
    found = {
        thread["name"]: [group["reason"], thread["target"]]
        for group in awaiters.groups.values()
        for thread in group["threads"]
        if thread["name"] in awaiters.truth["during"]
    }
    assert found == awaiters.truth["during"]
    assert f"on {found['flock'][1]}" in awaiters.shown


def test_a_wait_that_has_ended_has_its_target(awaiters):
    found = {(g["thread"].split("/")[0], g["reason"], g["target"]) for g in awaiters.ended}
    expected = {(name, *wait) for name, wait in awaiters.truth["after"].items()}
    assert expected <= found, sorted(found)
    idle = {name for name, reason, _ in expected if reason == "poll"}
    assert not {name for name, reason, _ in found if reason == "network"} & idle


def test_locks_that_are_taken_in_one_place_are_apart_and_named(recorder):
    process = recorder.cgroup.start([PROGRAMS / "lockers"], **PIPES)
    expected = {
        "initialized": "lock:initialized_lock",
        "orders": "lock:orders_lock",
        "table": "lock:big_table+0x100000",
        "heap": f"lock:{process.stdout.readline().strip()}",
        "prices-1": "lock:prices_lock",
        "prices-2": "lock:prices_lock",
    }
    groups = groups_at_rest(recorder, len(expected) + 1, f"--pid={process.pid}")
    assert {name: groups[name]["target"] for name in expected} == expected

    selection = [f"--pid={process.pid}", f"--since=@{recorder.await_window_end()}"]
    time.sleep(0.2)
    process.communicate("\n")
    waits = ask(recorder, "why", "--reason=lock", "--limit=0", *selection)["waits"]
    found = {thread["name"]: wait["target"] for wait in waits for thread in wait["threads"]}
    assert {name: found[name] for name in expected} == expected
    assert len([wait for wait in waits if "take_mutex" in wait["frames"]]) == 4
    only = ask(recorder, "why", "--target=lock:orders*", *selection)["waits"]
    assert [wait["target"] for wait in only] == ["lock:orders_lock"]


@pytest.fixture
def mount(tmp_path):
    if EMULATED:
        subprocess.run(["modprobe", "fuse"], check=True)
    with contextlib.closing(Mount(tmp_path / "mount", bytes(4096))) as mount:
        yield mount


SYNCER = """
import mmap, os, sys
def sync(fd):
    os.fsync(fd)
def touch(fd):
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    with mmap.mmap(fd, 4096, mmap.MAP_PRIVATE) as mapped:
        mapped[0]
fds = [os.open(path, os.O_RDONLY) for path in sys.argv[2:]]
print(flush=True)
while True:
    for fd in fds:
        globals()[sys.argv[1]](fd)
"""


@pytest.mark.parametrize("function, reason", [("sync", "disk"), ("touch", "fault")])
def test_of_three_files_the_slow_one_is_named(recorder, mount, function, reason):
    mount.on_use = lambda name: time.sleep(0.3 if name == "journal" else 0)
    paths = [mount.path / name for name in ("index", "journal", "table")]
    process = recorder.cgroup.start([*mount.enter, PYTHON, "-c", SYNCER, function, *paths], **PIPES)
    assert process.stdout.readline()
    selection = [f"--pid={process.pid}", *record_for(recorder, 3)]
    process.kill()
    first = ask(recorder, "why", *selection)["waits"][0]
    assert (first["reason"], first["target"]) == (reason, f"file:{paths[1]}")
    assert first["targets"][0]["share"] >= 0.85
    shown = " ".join(recorder.query("why", *selection).split())
    assert re.search(rf"1\. {reason} .*on file:{re.escape(str(paths[1]))}", shown)


# Each of its threads waits for the lock of another file, and one does so in many threads.
CROWD = """
import fcntl, sys, threading
def lock(name):
    fcntl.flock(open(name, "w"), fcntl.LOCK_EX)
names = [f"{sys.argv[1]}/{number}" for number in range(int(sys.argv[2]))]
held = [open(name, "w") for name in names]
for file in held:
    fcntl.flock(file, fcntl.LOCK_EX)
for name in names + names[:1] * 9:
    threading.Thread(target=lock, args=[name], daemon=True).start()
print(flush=True)
input()
"""


@pytest.mark.parametrize("count", [TARGETS_MAX, TARGETS_MAX + 10])
def test_of_too_many_targets_only_those_that_stand_out_are_kept(recorder, tmp_path, count):
    process = recorder.cgroup.start([PYTHON, "-c", CROWD, tmp_path, str(count)], **PIPES)
    assert process.stdout.readline()
    groups_at_rest(recorder, count + 10, f"--pid={process.pid}")
    found = by_target(recorder, f"--pid={process.pid}", "--reason=lock", *record_for(recorder, 1))
    process.kill()
    heavy = f"file:{tmp_path}/0"
    if count > TARGETS_MAX:
        assert set(found) == {heavy, "other"}
    else:
        assert set(found) == {f"file:{tmp_path}/{number}" for number in range(count)}
    assert found[heavy] / sum(found.values()) == pytest.approx(10 / (count + 9), rel=0.02)

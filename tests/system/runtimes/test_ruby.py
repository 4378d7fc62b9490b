"""Ruby's methods among the native frames. No Ruby has an option for lookback's sake."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
from interpreters import (
    assert_agreement,
    assert_share,
    assert_whole_and_named,
    from_conda,
    gained,
    only,
    required,
    start,
    tell,
    warm_up,
    work,
)
from interpreters import frames as frames_in
from managed import SOURCES
from recorder import HZ, Recorder, wait_until
from rubies import Puma, ruby_command
from servers import QUIET
from weights import user_frames, weight

SERVICE = SOURCES / "service.rb"
NATIVE = r"(;[^;]*(?<!_\[j\]))+;"
# Written in C or in Ruby, by version.
SYNCHRONIZE = r"Thread::Mutex#synchronize[^;]*"
DEBIAN = "debian-12"


def builds(*others):
    marks = pytest.mark.slow, pytest.mark.unsanitized
    return [DEBIAN, *(pytest.param(build, marks=marks) for build in others)]


VERSIONS = builds("debian-13", "3.2", "3.4", "4.0")
WITH_YJIT = builds("debian-13", "3.2", "3.4", "4.0", "3.1 --yjit", "3.3 --yjit", "4.0 --yjit")


def frames(*names, file="service.rb"):
    return frames_in(*names, file=file)


def ask(recorder, *words):
    return json.loads(recorder.query(*words, "--json"))


@pytest.fixture
def ruby(recorder, serve):
    def started(build):
        process = serve(*required(ruby_command(build)), SERVICE)
        warm_up(recorder, process, "shares 0.15")
        return process

    return started


def main_work(recorder, process, line):
    return work(recorder, process, line, f"--tid={process.pid}")


def hottest_line(recorder, process, function):
    lines = ask(recorder, "annotate", "--last=1h", f"--pid={process.pid}", function)["lines"]
    return max(lines, key=lambda line: line["total"])["line"]


@pytest.mark.parametrize(
    "build", [pytest.param(DEBIAN, marks=pytest.mark.in_guests), *WITH_YJIT[1:]]
)
def test_methods_have_their_shares_among_the_native_frames(recorder, ruby, build):
    stacks, spent = main_work(recorder, ruby(build), f"shares {max(1, 500 / HZ)}")
    assert_whole_and_named(stacks)
    through_c = [
        frames("Object#through_c") + ";" + SYNCHRONIZE,
        frames("block in Object#through_c") + r";Array#sum_\[j\]",
        "rb_yield;" + frames("block (2 levels) in Object#through_c"),
    ]
    paths = frames("Shop::Cart#total"), NATIVE.join(through_c), frames("Shop::Cart.build")
    root = ";ruby_run_node;[^;]*;" + frames("<main>", "Object#shares")
    for path, own in zip(paths, spent):
        assert_share(stacks, f"{root};{path};{frames('Object#spin')}", own / sum(spent))
    assert weight(stacks, r"\(service\.rb\)_\[j\]$") > weight(stacks) / 2, stacks
    assert weight(stacks, "vm_exec") <= weight(stacks) / 100, stacks


@pytest.mark.parametrize("build", builds("debian-13", "3.2", "4.0 --yjit"))
def test_names_and_lines_of_every_shape(recorder, ruby, build):
    process = ruby(build)
    stacks, _ = main_work(recorder, process, "names 0.5")
    assert_whole_and_named(stacks)
    for path in [
        frames("<main>", "Object#names", "Shop::Tax#größe"),
        frames("Object#names", "nameless"),
        frames("Object#names") + ";" + frames("Object#long", file="long.rb"),
        f"^[^;]*{NATIVE}" + frames("block in Object#names", "Object#in_fiber"),
        r";Enumerator#each_\[j\];.*;rb_yield;.*" + frames("Object#in_enumerator"),
    ]:
        assert weight(stacks, f"{path};{frames('Object#spin')}"), (path, stacks)
    assert hottest_line(recorder, process, "Object#long") == 402
    if "--yjit" not in build:
        hot = SERVICE.read_text().split("# the hot line")[0].count("\n") + 1
        assert hottest_line(recorder, process, "Object#spin") == hot


@pytest.mark.parametrize("build", builds("debian-13", "4.0 --yjit"))
def test_a_block_is_in_its_place_while_it_is_entered_and_left(recorder, ruby, build):
    stacks, _ = main_work(recorder, ruby(build), "short_blocks 0.5")
    caller = ";ruby_run_node;[^;]*;" + frames("<main>", "Object#short_blocks")
    block = frames("block in Object#short_blocks")
    assert weight(stacks, caller) == weight(stacks, ";Object#short_blocks "), stacks
    in_place = weight(stacks, rf"{caller};Array#sum_\[j\]{NATIVE}rb_yield;{block}")
    assert in_place == weight(stacks, block) > 0, stacks


def test_code_that_is_freed_keeps_its_own_name(recorder, ruby):
    stacks, spent = main_work(recorder, ruby(DEBIAN), "remade 0.7")
    for number, own in enumerate(spent, 10):
        path = frames(f"Object#made_{number}", file=f"file_{number}.rb")
        assert_share(only(stacks, "#made_"), path, own / sum(spent))


def test_deep_recursion_keeps_the_leaf_and_is_marked(recorder, ruby):
    stacks, _ = main_work(recorder, ruby(DEBIAN), "deep 0.1")
    kept = rf"^[^;]*;\[truncated\];({frames('Object#recurse')};){{300,}}Object#spin "
    assert weight(stacks, kept) == weight(stacks, ";Object#spin ") > 0, stacks


def test_a_damaged_frame_costs_only_its_own_name(recorder, ruby):
    stacks, _ = main_work(recorder, ruby(DEBIAN), "damaged 0.15")
    callees = frames("Object#damaged", "Object#spin")
    assert weight(stacks, rf";\[unknown\]_\[j\];{callees}"), stacks
    assert weight(stacks, f"{frames('<main>')};{callees}"), stacks


def test_a_process_may_be_older_than_the_daemon():
    with contextlib.closing(Recorder(frequency=HZ)) as recorder:
        process = start(recorder, ["/usr/bin/ruby", SERVICE])
        process.stdout.readline()
        tell(process, "waits 0")
        recorder.start()

        def is_named():
            return "Object#take_mutex (service.rb)" in recorder.query("stacks")

        wait_until(is_named, "a thread that has not run since is named")
        assert "service.rb" in recorder.query("top", "--last=1h", "--by=script")


def test_an_unknown_version_has_native_frames_and_says_so(recorder, serve, tmp_path):
    library = next(Path("/usr/lib").glob("*/libruby-3.1.so.3.1"))
    future = Path(shutil.copy(library, tmp_path))
    future.write_bytes(future.read_bytes().replace(b"\x003.1.2\x00", b"\x009.1.2\x00"))
    process = serve("env", f"LD_LIBRARY_PATH={tmp_path}", "ruby", "--disable-gems", SERVICE)
    warm_up(recorder, process, "shares 0.15")
    result = recorder.ask("folded", f"--pid={process.pid}")
    assert ";rb_vm_exec;" in result.stdout and "_[j]" not in result.stdout
    assert "Ruby 9.1.2 shows only native frames: only 3.1 to 3.4 and 4.0" in result.stderr


# Waits


@pytest.mark.parametrize("build", VERSIONS)
def test_threads_and_forked_workers_and_the_global_lock(recorder, ruby, build):
    process = ruby(build)
    (child,) = work(recorder, process, "workers 0.35")[1]
    in_child = frames("Object#workers") + ";.*" + frames("Object#in_child", "Object#spin")
    assert weight(recorder.folded(f"--pid={child}"), in_child)
    selection = f"--pid={process.pid}", "--match=^Object#in_thread "
    threads = recorder.folded(*selection)
    assert_whole_and_named(threads)
    assert_share(threads, frames("block (2 levels) in Object#workers", "Object#in_thread"), 1)

    waits = recorder.folded("--kind=offcpu", *selection)
    assert weight(waits, r";Object#spin .*;\[GVL\];pthread_cond_.*\[wait:lock\]$"), waits
    assert not weight(waits, r"\[wait:condition\]$"), waits
    why = recorder.query("why", "--last=1h", f"--pid={process.pid}", "--reason=lock")
    assert "in [GVL]" in why, why


@pytest.mark.parametrize("build", builds("3.4"))
def test_the_global_lock_is_one_wait_that_leads_to_the_thread_that_runs(recorder, ruby, build):
    process = ruby(build)
    tell(process, "hog 1.5")
    waits = ask(recorder, "why", "--last=1h", f"--pid={process.pid}", "--match=#nap_")["waits"]
    # Now and then, a thread also waits for a CPU, or for the mutex that guards the lock's queue.
    (wait,) = [wait for wait in waits if "[GVL]" in wait["frames"] and wait["reason"] != "runqueue"]
    assert wait is waits[0] and wait["reason"] == "lock" and len(wait["threads"]) == 2, waits
    step = wait["chain"][0]
    # Before 3.3, the first in the queue is woken by its own timeout.
    assert step["link"] in ("likely_holder", "waker") and step["share"] > 0.25, step
    assert [thread["tid"] for thread in step["threads"]] == [process.pid], step


@pytest.mark.parametrize("build", builds("3.2"))
def test_a_thread_that_is_kept_for_reuse_is_idle(recorder, ruby, build):
    process = ruby(build)
    tell(process, "hog 0.3")

    def idle():
        stacks = recorder.folded("--kind=offcpu", f"--pid={process.pid}")
        assert not weight(stacks, r"_\[j\].*\[wait:idle\]$"), stacks
        return weight(stacks, r"pthread_cond_timedwait.*\[wait:idle\]$")

    wait_until(idle, "the ended threads are seen to wait")


@pytest.mark.parametrize("build", VERSIONS)
def test_waits_have_their_reasons_while_they_last_and_once_they_end(recorder, ruby, build):
    process = ruby(build)
    tids = json.loads(tell(process, "waits 0"))
    reasons = {
        "take_mutex": "lock",
        "take_monitor": "lock",
        "await_work": "condition",
        "await_signal": "condition",
        "await_thread": "child",
        "doze": "sleep",
    }

    def waits_of(name, *words):
        return only(recorder.folded("--kind=offcpu", f"--tid={tids[name]}", *words), f"#{name} ")

    def have_lasted():
        groups = ask(recorder, "stacks", f"--pid={process.pid}")["groups"]
        found = {(frame, group["reason"]) for group in groups for frame in group["stack"]}
        named = {(f"Object#{name} (service.rb)_[j]", reason) for name, reason in reasons.items()}
        return named <= found and all(weight(waits_of(name)) > 100_000 for name in reasons)

    wait_until(have_lasted, "each shows while it waits")
    tell(process, "let_go 0")
    for name, reason in reasons.items():
        waits = waits_of(name)
        # Before 3.3, a thread that has been woken then queues for the global lock.
        if build in (DEBIAN, "3.2"):
            waits = only(waits, r"^(?!.*\[GVL\])")
        blocked = only(waits, r"(?<!\[wait:runqueue\])$")
        assert weight(blocked, rf"^(?!.*\[GVL\]).*\[wait:{reason}\]$") == weight(blocked) > 0, waits
    assert weight(waits_of("take_mutex", "--wakers"), r";--;.*;Object#let_go \(service\.rb\)")
    if build in ("3.4", "4.0"):
        timer = only(
            recorder.folded("--kind=offcpu", f"--pid={process.pid}"), ";timer_thread_func;"
        )
        assert weight(timer, r";epoll_wait;.*\[wait:poll\]$") and not weight(timer, "GVL"), timer


# Programs that were not written for this


@pytest.fixture
def puma(recorder):
    with contextlib.closing(Puma(recorder.cgroup)) as server:
        urllib.request.urlopen(server.url("")).close()
        children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children")
        server.workers = "--pid=" + ",".join(children.read_text().split())
        yield server


def put_load(recorder, command, seconds):
    load = subprocess.Popen(command, **QUIET)
    time.sleep(seconds)
    load.kill()
    load.wait()
    recorder.settle()


def test_the_stacks_of_pumas_workers_are_whole_and_have_rubys_frames(recorder, puma):
    put_load(recorder, puma.load(), 1)
    stacks = gained(recorder, lambda: put_load(recorder, puma.load(), 2), puma.workers)
    stacks = {stack: value for stack, value in stacks.items() if user_frames(stack)}
    assert_whole_and_named(stacks)
    assert weight(stacks, r"\.rb\)_\[j\]") >= 0.99 * weight(stacks), stacks
    request = r";Puma::Server#process_client .*;" + frames("Shop#call", "Shop#rank", file="shop.ru")
    assert weight(stacks, request + rf";Array#sort_\[j\]{NATIVE}block in Shop#rank "), stacks
    assert weight(stacks, frames("Shop#render", file="page.erb")), stacks


def test_why_finds_a_lock_in_puma_and_none_while_it_is_idle(recorder, puma):
    put_load(recorder, puma.load(), 0.5)
    time.sleep(0.5)
    since = "--since", f"@{time.time():.3f}"
    time.sleep(1)
    idle = recorder.folded("--kind=offcpu", puma.workers, *since)
    pool = r";block (\(\d levels\) )?in Puma::ThreadPool#spawn_thread .*ConditionVariable#wait"
    assert weight(idle, pool + r".*\[wait:idle\]$") == weight(idle, pool) > 4e6, idle
    assert weight(idle, r"\[wait:lock\]$") < weight(idle) / 100, idle
    waits = ask(recorder, "why", puma.workers, *since)["waits"]
    assert not [wait for wait in waits if "spawn_thread" in json.dumps(wait)], waits

    since = "--since", f"@{time.time():.3f}"
    put_load(recorder, puma.load("stock"), 2)
    first = ask(recorder, "why", puma.workers, *since)["waits"][0]
    assert first["reason"] == "lock" and "Shop#reserve (shop.ru)" in json.dumps(first), first


RDOC = "require 'rdoc'; text = File.read(ARGV[0]); loop { RDoc::Markdown.parse(text) }"


@pytest.mark.slow
@pytest.mark.unsanitized
def test_hot_functions_agree_with_rbspy(recorder, serve, tmp_path):
    spy, output = from_conda("rbspy", "rbspy"), tmp_path / "collapsed"
    text = SOURCES.parents[2] / "docs/testing.md"
    process = serve(*required(ruby_command("3.4")), "-e", "puts; $stdout.flush;" + RDOC, text)
    # rbspy samples by the wall clock, so both must keep their CPUs.
    os.setpriority(os.PRIO_PROCESS, process.pid, -20)
    selection = f"--tid={process.pid}", "--count=samples"
    wait_until(lambda: weight(recorder.folded(*selection), r"#_Inline \("), "it parses")
    recorder.settle()
    record = ["nice", "-n-20", spy, "record", "--silent", "-d4", "-r200", "--format=collapsed"]
    record += ["-f", output, "--raw-file", tmp_path / "raw", "-p", str(process.pid)]
    stacks = gained(recorder, lambda: subprocess.run(record, check=True, **QUIET), *selection)

    def samples(stacks, pattern):
        return [set(re.findall(pattern, stack)) for stack, n in stacks for _ in range(int(n))]

    ours = samples(stacks.items(), r"[;#.](\w+) \(markdown\.rb\)")
    lines = (line.rsplit(" ", 1) for line in output.read_text().splitlines())
    assert_agreement(ours, samples(lines, r"[;#.](\w+) - [^;]*/markdown\.rb:"))

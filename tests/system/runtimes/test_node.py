"""V8's frames. No Node has an option for lookback's sake."""

import json
import re
import time

import pytest
from interpreters import (
    assert_agreement,
    assert_share,
    assert_whole_and_named,
    frames,
    gained,
    only,
    required,
    tell,
    warm_up,
    work,
)
from managed import SOURCES, TSC, node_command
from recorder import HZ, wait_until
from servers import QUIET
from weights import weight

slow = pytest.mark.slow
ENDS = [pytest.param(build, marks=slow) for build in ("debian", "18", "26")]
BUILDS = ["installed", *ENDS, *(pytest.param(build, marks=slow) for build in ("22", "24"))]


def service(build, *options):
    return [*required(node_command(build)), *options, SOURCES / "service.js"]


def main_work(recorder, process, line):
    return work(recorder, process, line, f"--tid={process.pid}")


def ask(recorder, *words):
    return json.loads(recorder.query(*words, "--json"))


@pytest.mark.parametrize(
    "build", [pytest.param("installed", marks=pytest.mark.in_guests), *BUILDS[1:]]
)
def test_functions_have_their_shares(recorder, serve, build):
    process = serve(*service(build))
    warm_up(recorder, process, "serve 0.2")
    stacks, spent = main_work(recorder, process, f"serve {max(1, 500 / HZ)}")
    assert_whole_and_named(stacks)
    for function, own in zip(["heavy", "light"], spent):
        path = ";uv_run;.*;" + frames("serve", function, file="service.js")
        assert_share(stacks, path, own / sum(spent))
    assert "node" not in recorder.ask("folded", "--last=1h", "--comm=service.js").stderr


@pytest.mark.parametrize("build", ["installed", *ENDS])
def test_inlined_functions_have_their_shares(recorder, serve, build):
    """The option has them compiled in time, however busy the machine is."""
    process = serve(*service(build, "--no-concurrent-recompilation"))
    warm_up(recorder, process, "inline 0.5")
    stacks = only(main_work(recorder, process, "inline 1")[0], ";outer ")
    for path, parts in (["most"], 9), (["middle", "some"], 3):
        assert_share(stacks, frames("outer", *path, file="service.js"), parts / 13)


@pytest.mark.parametrize("tier", [["--jitless"], ["--always-sparkplug", "--no-opt", "--no-maglev"]])
@slow
def test_the_lower_tiers_have_the_same_names(recorder, serve, tier):
    process = serve(*service("26", *tier))
    warm_up(recorder, process, "serve 0.2")
    stacks, spent = main_work(recorder, process, "serve 0.7")
    assert_whole_and_named(stacks)
    assert_share(stacks, frames("serve", "heavy", file="service.js"), spent[0] / sum(spent))


@pytest.mark.parametrize("build", BUILDS)
def test_names_of_every_shape(recorder, serve, build):
    process = serve(*service(build))
    warm_up(recorder, process, "names 0.1")
    stacks, _ = main_work(recorder, process, "names 0.4")
    called = {
        m[1] for s in stacks if (m := re.search(r";serve \(service.js\)_\[j\];([^;]*)_\[j\]", s))
    }
    expected = {
        "<anonymous> (far.js:5001)",
        "größe猫 (wide é.js)",
        "crowded (crowded.js)",
        "cart.total (cart.js)",
    }
    assert called - {"cpuTime (service.js)", "random"} >= expected
    assert not [name for name in called if "unknown" in name]


@pytest.mark.parametrize("build", ["installed", *ENDS])
def test_functions_are_right_while_the_collector_moves_and_frees_them(recorder, serve, build):
    process = serve(*service(build, "--gc-global", "--compact-on-every-full-gc"))
    warm_up(recorder, process, "serve 0.1")
    stacks, _ = main_work(recorder, process, "churn 1")
    assert_whole_and_named(stacks)
    made = {pair for stack in stacks for pair in re.findall(r";(\w+) \((made\d+)\.js\)", stack)}
    assert made == {(f"made{n}", f"made{n}") for n in range(10, 30)}
    assert weight(stacks, r"made\d+\.js\)_\[j\];.*::CollectGarbage") > 0


def test_text_on_huge_pages_has_its_names(recorder, serve):
    process = serve(*service("installed", "--use-largepages=on"))
    warm_up(recorder, process, "serve 0.2")
    stacks, _ = main_work(recorder, process, "serve 0.4")
    called = r";node::Start;.*;uv_run;.*;v8::Function::Call;.*;Builtins.*;heavy \("
    assert weight(stacks, called) > weight(stacks) / 2, stacks


def test_names_outlive_the_process(recorder, serve):
    process = serve(*service("installed"))
    warm_up(recorder, process, "serve 0.1")
    stacks = gained(recorder, lambda: process.communicate("late 0.3\n"), f"--tid={process.pid}")
    assert (
        weight(stacks, r";serve \(service\.js\)_\[j\];late \(late") > weight(stacks, ";serve ") / 2
    ), stacks


# Waits


@pytest.mark.parametrize("build", ["installed", *ENDS])
def test_sleepers_have_their_functions(recorder, serve, build):
    process = serve(*service(build))
    tell(process, "block 0")

    def has_both():
        recorder.settle()
        groups = ask(recorder, "stacks", f"--pid={process.pid}")["groups"]
        found = {(frame, group["reason"]) for group in groups for frame in group["stack"]}
        return {
            ("execSync (node:child_process)_[j]", "child"),
            ("parked ([worker eval])_[j]", "condition"),
        } <= found

    wait_until(has_both, "the loop and the worker are found")


@pytest.mark.parametrize("job", ["exec", "chatter"])
def test_exec_sync_is_a_stall_even_of_a_loop_that_was_idle(recorder, serve, job):
    """A child that keeps printing leaves only short waits, which are sampled."""
    process = serve(*service("installed"))
    warm_up(recorder, process, "serve 0.1")
    tell(process, f"{job} 0.01")
    recorder.settle()
    time.sleep(0.5)
    tell(process, f"{job} 0.6")
    selection = f"--tid={process.pid}", "--last=1h"
    (line,) = [
        s
        for s in ask(recorder, "stalls", "--min=0.5s", *selection)["stalls"]
        if s["reason"] == "child"
    ]
    assert f"{job} (service.js)_[j]" in line["stack"]
    why = ask(recorder, "why", f"--pid={process.pid}", "--last=1h")
    assert "child" in [wait["reason"] for wait in why["waits"]]


# A program that was not written for this


@pytest.mark.parametrize("build", ENDS)
def test_the_stacks_of_tsc_are_whole_and_named(recorder, build):
    node = required(node_command(build))
    recorder.introduce([*node, TSC[0], "--version"])
    process = recorder.cgroup.start([*node, *TSC], **QUIET)
    assert process.wait() == 0
    stacks = recorder.folded(f"--pid={process.pid}")
    assert_whole_and_named(stacks)
    check = frames("checkSourceElement", "checkSourceElementWorker", file="_tsc.js")
    assert weight(stacks, check) > weight(stacks, "_tsc.js") / 10


def cpu_profile_samples(path, file):
    """For each sample that has any, its functions of that file."""
    profile = json.loads(path.read_text())
    stacks = {}
    for node in profile["nodes"]:  # a parent comes before its children
        call = node["callFrame"]
        own = {call["functionName"]} if call["url"].endswith(file) else set()
        stacks[node["id"]] = stacks.get(node["id"], set()) | own - {""}
        stacks.update(dict.fromkeys(node.get("children", []), stacks[node["id"]]))
    return [stacks[node] for node in profile["samples"] if stacks[node]]


def our_samples(recorder, process, file):
    """The same. Node's profiler gives a collection no stack."""
    stacks = recorder.folded(f"--tid={process.pid}", "--count=samples")
    stacks = only(stacks, rf"^(?!.*CollectGarbage).*\({file}\)")
    return [
        set(re.findall(rf";([^;]+) \({file}\)", s)) for s, n in stacks.items() for _ in range(n)
    ]


@slow
def test_hot_functions_agree_with_nodes_own_profiler(recorder, tmp_path):
    recorder.introduce(["node", TSC[0], "--version"])
    process = recorder.cgroup.start(
        ["nice", "-n", "-20", "node", "--cpu-prof", "--cpu-prof-name=own", *TSC],
        cwd=tmp_path,
        **QUIET,
    )
    assert process.wait() == 0
    ours = our_samples(recorder, process, "_tsc.js")
    theirs = cpu_profile_samples(tmp_path / "own", "_tsc.js")
    # That goes by the clock, so other work on the machine would change the shares of the phases.
    checking = "emitFilesAndReportErrors"
    assert_agreement(*([s for s in each if checking in s] for each in (ours, theirs)))

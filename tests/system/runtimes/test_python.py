"""Python's functions among the native ones, in real interpreters that were given no flag."""

import collections
import json
import os
import re
import shutil
import struct
import subprocess
import time
from pathlib import Path

import pytest
from interpreters import assert_share, frames, from_conda, start, tell
from managed import SOURCES
from recorder import wait_until
from weights import THREAD_ROOT, weight, whole_share
from witness import await_windows

DEBIAN = Path("/usr/bin/python3")
SERVICE = SOURCES / "service.py"
NATIVE = r"(;[^;]*(?<!_\[j\]))+;"
ANY = "(;.*)?;"


def run(recorder, command, mode, seconds):
    """Gives its pid and its answer."""
    process = start(recorder, [*command, SERVICE, mode, str(seconds)])
    output = process.communicate()[0]
    assert process.returncode == 0
    return str(process.pid), json.loads(output)


def profile(recorder, command, mode, seconds):
    pid, answer = run(recorder, command, mode, seconds)
    return answer, recorder.folded("--pid", pid)


def introduce(recorder, command):
    """Have its files indexed."""
    process = start(recorder, [*command, SERVICE, "waits", "0"])
    process.stdout.readline()
    recorder.settle()
    process.communicate("\n")
    return command


@pytest.fixture(
    scope="module",
    params=["debian", *(pytest.param(v, marks=pytest.mark.slow) for v in ("3.12", "3.13", "3.14"))],
)
def python(request, recorder):
    if request.param == "debian":
        return introduce(recorder, [DEBIAN])
    return introduce(recorder, [from_conda(f"python={request.param}", "python3")])


@pytest.fixture(scope="module")
def shares(recorder, python):
    pid, spent = run(recorder, python, "shares", 1.5)
    return pid, spent, recorder.folded("--pid", pid, "--match", "^shares ")


def test_each_function_has_its_share(shares):
    _, spent, stacks = shares
    for name, seconds in spent.items():
        path = ANY.join([frames("<module>", "shares"), frames(name), frames("spin")])
        assert_share(stacks, path, seconds / sum(spent.values()))


def test_stacks_are_whole_and_named(recorder, shares):
    stacks = recorder.folded("--pid", shares[0])
    assert whole_share(stacks) >= 0.99, stacks
    assert weight(stacks, r"\[unknown\]") <= weight(stacks) / 100, stacks


def test_python_calls_c_calls_python_in_order(shares):
    order = ["^[^;]*;_start;.*;Py_BytesMain", frames("<module>", "shares", "through_c")]
    order.append(frames("compare", "spin"))
    stacks = shares[2]
    assert weight(stacks, NATIVE.join(order)) == weight(stacks, ";compare .*;spin ") > 0, stacks
    assert weight(stacks, frames("spin") + NATIVE + r"[^;]*clock_gettime")
    assert weight(stacks, "_PyEval_EvalFrameDefault") <= weight(stacks) / 100


def test_annotate_finds_the_hot_line(recorder, shares):
    words = ["annotate", "--last=1h", "--pid", shares[0], "spin"]
    lines = json.loads(recorder.query(*words, "--json"))["lines"]
    hot = SERVICE.read_text().split("# the hot line")[0].count("\n") + 1
    assert max(lines, key=lambda line: line["total"])["line"] == hot
    assert "# the hot line" in recorder.query(*words)


@pytest.mark.slow
def test_the_hot_functions_are_those_that_py_spy_finds(recorder, python, tmp_path):
    spy, raw = from_conda("py-spy", "py-spy"), tmp_path / "raw"
    process = start(recorder, [*python, SERVICE, "shares", "600"])
    # py-spy samples by the wall clock, so its ranking is right only if the program keeps its CPU.
    os.setpriority(os.PRIO_PROCESS, process.pid, -20)
    wait_until(lambda: weight(recorder.folded(f"--pid={process.pid}"), ";spin "), "it spins")
    record = [spy, "record", "-d2", "-r200", "--format=raw", "-o", raw, "-p", str(process.pid)]
    subprocess.run(record, check=True, capture_output=True)
    process.kill()

    def hottest(stacks):
        paths = collections.Counter()
        for stack, value in stacks:
            paths[tuple(re.findall(r"([^;. ]+) \(service\.py", stack))] += int(value)
        return [path for path, _ in paths.most_common(3)]

    theirs = hottest(line.rsplit(" ", 1) for line in raw.read_text().splitlines())
    assert hottest(recorder.folded(f"--pid={process.pid}").items()) == theirs


def test_threads_and_forked_workers_and_the_gil(recorder, python):
    pid, child = run(recorder, python, "workers", 0.25)
    assert weight(recorder.folded(f"--pid={child}"), frames("workers", "in_child", "spin"))
    threads = recorder.folded("--pid", pid, "--match", "^in_thread ")
    assert_share(threads, frames("Thread.run", file="threading.py") + ANY + "in_thread ", 1)
    assert whole_share(threads) >= 0.99

    waits = recorder.folded("--pid", pid, "--kind=offcpu", "--match", "^in_thread ")
    assert weight(waits, r";spin .*;\[GIL\];.*\[wait:lock\]$"), waits
    assert not weight(waits, r"\[wait:condition\]$"), waits
    assert "in [GIL]" in recorder.query("why", "--last=1h", "--pid", pid, "--reason=lock")


def test_code_made_again_at_one_address_has_its_own_name(recorder, python):
    addresses, stacks = profile(recorder, python, "remade", 0.7)
    assert len(set(addresses)) < len(addresses), "no address was used again"
    made = {stack: value for stack, value in stacks.items() if ";made_" in stack}
    for number in range(10, 20):
        assert_share(made, frames(f"made_{number}", file=f"file_{number}.py"), 1 / 10)


def test_deep_recursion_keeps_the_leaf_and_is_marked(recorder, python):
    _, stacks = profile(recorder, python, "deep", 0.1)
    spinning = weight(stacks, ";spin ")
    assert weight(stacks, rf"^[^;]*;\[truncated\];({frames('recurse')};){{300,}}spin ") == spinning
    assert spinning


def test_waits_show_the_function_that_waits(recorder, python):
    process = start(recorder, [*python, SERVICE, "waits", "0"])
    tids = json.loads(process.stdout.readline())
    layers = frames(*(f"layer_{number}" for number in reversed(range(80))), file="<string>")
    expected = {
        "take_lock": r".*\[wait:lock\]$",
        "receive": r".*;(__libc_)?recv;.*\[wait:(network|pipe)\]$",
        "await_work": r";Queue\.get .*\[wait:condition\]$",
        "await_thread": r";Thread\.join .*\[wait:child\]$",
        "sleep_in_layers": rf";{layers};.*\[wait:sleep\]$",
    }

    def waited(name, *words, ending=""):
        stacks = recorder.folded("--kind=offcpu", f"--tid={tids[name]}", *words)
        return weight(stacks, f"^[^;]*{THREAD_ROOT};.*" + frames(name) + (ending or expected[name]))

    for name in expected:
        wait_until(lambda: waited(name) > 100_000, f"{name} shows while it waits")
    for command in ["stacks"], ["why", "--last=1h"]:
        assert "take_lock (service.py)" in recorder.query(*command, f"--pid={process.pid}")

    tell(process, "")
    process.wait()
    for name in "take_lock", "receive":
        assert waited(name, "--wakers", ending=r".*;--;.*;let_go \(service\.py\)")


def test_page_faults_have_python_frames(recorder, python):
    script = "def fill(): b'x' * 200_000_000\nfill()"
    process = start(recorder, [*python, "-c", script])
    process.wait()
    stacks = recorder.folded("--kind=faults", f"--pid={process.pid}")
    assert weight(stacks, frames("<module>", "fill", file="<string>")), stacks


def assert_spin_is_named(recorder, command):
    _, stacks = profile(recorder, introduce(recorder, command), "in_thread", 0.3)
    assert weight(stacks, frames("<module>", "in_thread", "spin")) > weight(stacks) / 2, stacks
    return stacks


@pytest.mark.in_guests
def test_a_virtual_environment_in_namespaces_of_its_own(recorder, tmp_path):
    subprocess.run([DEBIAN, "-m", "venv", "--without-pip", "--copies", tmp_path / "v"], check=True)
    (tmp_path / "inside").mkdir()
    script = f'mount --bind {tmp_path}/v {tmp_path}/inside && exec "$@"'
    unshare = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh"]
    command = introduce(recorder, [*unshare, tmp_path / "inside/bin/python3"])
    run(recorder, command, "in_child", 0.5)
    stacks = recorder.folded("--comm=service.py", "--match", "^in_child ", "--exclude", "^workers ")
    assert weight(stacks, ";Py_BytesMain;.*" + frames("<module>", "in_child", "spin")), stacks


def test_libpython_in_a_program_that_embeds_it(recorder, tmp_path):
    source = "int Py_BytesMain(); int main(int n, char **words) { return Py_BytesMain(n, words); }"
    build = ["cc", "-xc", "-", "-l:libpython3.11.so.1.0", "-o", tmp_path / "embedder"]
    subprocess.run(build, input=source, text=True, check=True)
    assert weight(assert_spin_is_named(recorder, [tmp_path / "embedder"]), ";main;Py_BytesMain;")


def test_an_unknown_version_has_native_frames_and_says_so(recorder, tmp_path):
    future = Path(shutil.copy(DEBIAN, tmp_path / "python3"))
    number = int(subprocess.check_output([DEBIAN, "-c", "import sys; print(sys.hexversion)"]))
    image = future.read_bytes()
    future.write_bytes(image.replace(struct.pack("<Q", number), struct.pack("<Q", 0x036300F0)))
    pid, _ = run(recorder, introduce(recorder, [future]), "in_thread", 0.2)

    result = recorder.ask("folded", "--pid", pid)
    assert ";_PyEval_EvalFrameDefault" in result.stdout and "_[j]" not in result.stdout
    assert "Python 3.99.0 shows only native frames: only 3.11 to 3.14" in result.stderr
    status = recorder.query("status")
    assert re.search(r"runtimes .*python 3\.99\.0", status)
    assert f"python 3.99.0 ({future}) shows only native frames" in status


@pytest.mark.parametrize("damage", ["cycle", "wild"])
def test_damaged_frames_cost_only_that_stack(recorder, damage):
    pid, _ = run(recorder, introduce(recorder, [DEBIAN]), damage, 0.1)
    stacks = recorder.folded("--pid", pid)
    assert weight(stacks, r"^python3;\[truncated\];.*;spin "), stacks
    assert weight(stacks, r"^python3;_start;.*" + frames(damage, "spin")), stacks


def all_bytes(path):
    """With those of each zstd frame in it, also inside the frames that zstdcat passes over."""
    data = path.read_bytes()
    rests = (data[frame.start() :] for frame in re.finditer(rb"\x28\xb5\x2f\xfd", data))
    return data + b"".join(
        subprocess.run(["zstd", "-dc"], input=rest, capture_output=True).stdout for rest in rests
    )


def test_the_script_is_a_label_and_no_argument_is_stored(recorder, tmp_path):
    since = f"--since=@{time.time():.3f}"
    process = start(recorder, [DEBIAN, "-Xutf8", SERVICE, "waits", "0", "--password=hunter2"])
    process.stdout.readline()

    def listed():
        return recorder.query("top", "--last=1h", "--comm=service.py", f"--pid={process.pid}")

    wait_until(lambda: "service.py" in listed(), "top shows the script")
    process.communicate("\n")
    by_script = recorder.folded("--by=script", "--kind=wall")
    assert weight(by_script, "^" + re.escape(f"[script:{SERVICE}];"))
    assert str(SERVICE) in recorder.query("top", "--last=1h", "--by=script")

    await_windows(recorder)
    recorder.query("save", since, f"--output={tmp_path}/saved")
    stored = b"".join(all_bytes(path) for path in tmp_path.glob("saved/**/*.zst"))
    assert bytes(SERVICE) in stored and b"hunter2" not in stored

"""--debuginfo, on stores that were written before any debug file was there."""

import contextlib
import http.server
import os
import shutil
import socket
import subprocess
import threading
import time

import pytest
from binaries import build_id, build_id_path, compile_to, tool
from debug_files import MOVE_SOURCE, NAMED, NAMELESS, Program, weights
from paths import LOOKBACK
from recorder import wait_until
from stores import NS, START, cpu, lookback, lookback_json, thread, wait, window, write_store


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


def folded(program, *words, **environment):
    return weights(program.ask("folded", "--debuginfo", *words, **environment))


def test_debug_file_installed_later_names_stored_data(program):
    before = program.ask("folded")
    assert weights(before) == folded(program) == NAMELESS
    assert f"install the debug symbols of {program.path}" in before.stderr

    program.install(program.path.with_suffix(".debug"))
    after = program.ask("folded", "--debuginfo")
    assert weights(after) == NAMED
    assert "install" not in after.stderr
    assert weights(program.ask("folded")) == NAMELESS


def test_system_folder_is_searched_by_build_id_when_the_binary_is_gone(program, tmp_path):
    program.install(build_id_path(tmp_path / "debug", program.path))
    program.path.unlink()
    script = f'mount --bind {tmp_path}/debug /usr/lib/debug && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", LOOKBACK, "folded", "--debuginfo"]
    result = subprocess.run([*command, "--dir", program.store], capture_output=True, text=True)
    assert weights(result) == NAMED, result.stderr


@pytest.mark.parametrize("place", ["abc.debug", "abc", ".", "usr/lib/debug"])
def test_debug_dir(program, tmp_path, place):
    path = tmp_path / "given" / place
    program.install(path if "abc" in place else build_id_path(path, program.path))
    program.path.unlink()
    assert weights(program.ask("folded", "--debug-dir", tmp_path / "given")) == NAMED


def test_debug_dir_serves_every_part_of_why_and_stacks(program, tmp_path):
    """The waiter is held up by a thread that computes, and two more threads are deadlocked."""
    waiter, holder, one, other = (thread("abc", 10, tid) for tid in range(11, 15))
    in_b, in_c = program.stacks
    stuck = {"count": 0, "unfinished": 1, "longest_start_ns": START * NS}
    woken = {"waker": holder, "waker_stack": in_c, "longest_start_ns": START * NS}
    samples = [
        wait(waiter, in_b, 10_000_000, "lock", **woken),
        cpu(holder, in_c, 10_000_000),
        wait(one, in_b, 10_000_000, "lock", owner_tid=14, **stuck),
        wait(other, in_b, 10_000_000, "lock", owner_tid=13, **stuck),
    ]
    store = write_store(tmp_path / "waits", window(0, *samples))
    program.install(tmp_path / "given/abc.debug")
    program.path.unlink()

    def ask(*words):
        return lookback_json(*words, "--dir", store, "--debug-dir", tmp_path / "given")

    (step,) = ask("why", "--tid=11")["waits"][0]["chain"]
    assert [who["tid"] for who in step["threads"]] == [12]
    assert step["stack"] == step["activity"]["stack"] == ["stir_[i]", "mix_[i]", "C", "main"]
    for command in "why", "stacks":
        (deadlock,) = ask(command, "--tid=13")["deadlocks"]
        assert [who["stack"] for who in deadlock["threads"]] == [["B", "A", "main"]] * 2
    assert [group["stack"] for group in ask("stacks")["groups"]] == [["B", "A", "main"]] * 2


def test_debug_dir_must_exist(program):
    assert "No such file" in program.ask("folded", "--debug-dir=/nonexistent", status=2).stderr
    assert "not a folder" in program.ask("folded", "--debug-dir", program.path, status=2).stderr


def test_another_build_at_the_path_gives_no_names(program):
    compile_to(program.path, "abc.c", "-DB=D")
    assert folded(program) == NAMELESS
    program.install(program.path.with_suffix(".debug"))
    assert folded(program) == NAMED


def test_symbols_without_dwarf_give_names_and_do_not_hide_the_dwarf(program):
    tool("objcopy", "--strip-debug", program.install(program.path.with_suffix(".debug")))
    assert set(folded(program)) == {"abc;main;A;B", "abc;main;C"}
    program.install(program.path.parent / ".debug/abc.debug")
    assert folded(program) == NAMED


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compression", ["zlib", "zlib-gnu"])
def test_compressed_dwarf(tmp_path, version, compression):
    program = Program(tmp_path, f"-gdwarf-{version}")
    debug = program.install(program.path.with_suffix(".debug"))
    tool("objcopy", f"--compress-debug-sections={compression}", debug)
    assert os.path.getsize(debug) < program.debug.stat().st_size
    assert folded(program) == NAMED


def program_with_shared_file(folder, link, *flags):
    def share(binary):
        twin = compile_to(folder / "twin", "abc.c", "-DB=D", *flags)
        tool("dwz", "--multifile", folder / "shared.debug", "--multifile-name", link, binary, twin)

    return Program(folder, *flags, prepare=share)


@pytest.mark.parametrize("version, relative", [(4, True), (5, False)])
def test_file_split_off_by_dwz(tmp_path, version, relative):
    shared = tmp_path / ".dwz/shared.debug"
    link = "../.dwz/shared.debug" if relative else shared
    program = program_with_shared_file(tmp_path, link, f"-gdwarf-{version}")
    program.install(program.path.with_suffix(".debug"))
    without = program.ask("folded", "--debuginfo")
    assert "lack the file that dwz split off" in without.stderr
    assert "abc;main;A;B" in weights(without) and weights(without) != NAMED

    shared.parent.mkdir()
    (tmp_path / "shared.debug").rename(shared)
    assert folded(program) == NAMED


def test_damaged_dwarf_costs_only_its_own_lines(program, tmp_path):
    debug = program.install(program.path.with_suffix(".debug"))
    (tmp_path / "noise").write_bytes(bytes(range(256)) * 8)
    for section in "info", "line", "abbrev":
        tool("objcopy", f"--update-section=.debug_{section}={tmp_path}/noise", debug)
    assert folded(program) == {"abc;main;A;B": 500_000, "abc;main;C": 300_000}


def test_fifo_for_a_debug_file_is_passed_over(program):
    os.mkfifo(program.path.with_suffix(".debug"))
    assert folded(program) == NAMELESS


def test_files_are_found_in_the_container_of_a_running_process(tmp_path, make_store):
    program = Program(tmp_path, "-static")
    program.install(build_id_path(tmp_path / "usr/lib/debug", program.path))
    with subprocess.Popen(["chroot", tmp_path, "/bin/abc", "60000"]) as process:
        try:
            root = f"/proc/{process.pid}/root"
            wait_until(lambda: os.path.samefile(root, tmp_path), "it is in its root")
            store = make_store(window(0, *program.samples(thread("abc", process.pid))))
            assert weights(lookback("folded", "--dir", store, "--debuginfo")) == NAMED
        finally:
            process.kill()


def test_selection_sees_inlined_frames(program):
    program.install(program.path.with_suffix(".debug"))
    assert list(folded(program, "--match=^stir$").values()) == [300_000]
    assert list(folded(program, "--exclude=^mix$").values()) == [500_000]


def test_every_view_has_them(program, make_store):
    program.install(program.path.with_suffix(".debug"))
    who, in_stir = thread("abc"), program.stacks[1]
    store = make_store(
        window(0, cpu(who, "main", 10_000)),
        window(1, cpu(who, in_stir, 5_000_000), wait(who, in_stir, 9_000_000, "lock")),
    )
    for view in (
        "report",
        "report --callers=stir",
        "top",
        "timeline",
        "diff --last=10s --against=10s",
    ):
        assert "stir" in lookback(*view.split(), "--dir", store, "--debuginfo").stdout, view


def test_wakers_have_them(program, make_store):
    program.install(program.path.with_suffix(".debug"))
    woken = wait(
        thread("app"), "main", 5000, "lock", waker_stack=program.stacks[1], waker=thread("abc")
    )
    result = lookback("folded", "--dir", make_store(window(0, woken)), "--wakers", "--debuginfo")
    assert "--;stir_[w];mix_[w];C_[w];main_[w];abc" in result.stdout


@contextlib.contextmanager
def debuginfod(folder, files):
    """Debian's server listens on every address, so it gets a network with nothing but loopback.
    Yields a way to run the client there."""
    script = f"ip link set lo up && exec debuginfod -d :memory: -p 8002 -F {folder}"
    with subprocess.Popen(
        ["unshare", "--net", "sh", "-c", script],
        stderr=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    ) as server:
        network = f"/proc/{server.pid}/ns/net"

        def run(*command, cache=folder.with_name("cache")):
            settings = {"DEBUGINFOD_URLS": "http://127.0.0.1:8002", "DEBUGINFOD_CACHE_PATH": cache}
            command = ["nsenter", f"--net={network}", *command]
            return subprocess.run(
                command,
                env=os.environ | settings | {"no_proxy": "*"},
                capture_output=True,
                text=True,
            )

        def has(kind, digits):
            probe = folder.with_name("probe")
            shutil.rmtree(probe, ignore_errors=True)
            return run("debuginfod-find", kind, digits, cache=probe).returncode == 0

        try:
            wait_until(lambda: not os.path.samefile(network, "/proc/self/ns/net"), "it is alone")
            wait_until(lambda: all(has(*each) for each in files), "debuginfod has its files")
            yield lambda *words: run(LOOKBACK, *words)
        finally:
            server.kill()


def test_debuginfod_gives_debug_files_binaries_and_shared_files(tmp_path):
    program = program_with_shared_file(tmp_path, "/usr/lib/debug/.dwz/absent.debug")
    served, store = program.debug.parent, program.store
    shared = (tmp_path / "shared.debug").rename(served / "shared.debug")
    program.path.rename(served / "abc")
    files = [("debuginfo", build_id(shared))]
    files += [(kind, program.build_id) for kind in ("debuginfo", "executable")]
    with debuginfod(served, files) as ask:
        assert weights(ask("folded", "--dir", store, "--debuginfo")) == NAMED
        assert " lea " in ask("annotate", "--dir", store, "B", "--instructions").stdout


@contextlib.contextmanager
def slow_server(files):
    """Yields the settings that lead to it, and the paths that it was asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            content = files.get(self.path.split("/")[3], b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:100])
            time.sleep(0.2)
            self.wfile.write(content[100:])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}"}, asked
        finally:
            server.shutdown()


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")


@pytest.mark.usefixtures("downloads")
def test_download_shows_progress_and_happens_once_and_only_if_asked(program):
    with slow_server({"debuginfo": program.debug.read_bytes()}) as (settings, asked):
        assert weights(program.ask("folded", **settings)) == NAMELESS and not asked
        first = program.ask("folded", "--debuginfo", **settings)
        second = program.ask("folded", "--debuginfo", **settings)
    assert weights(first) == weights(second) == NAMED
    assert "downloading the debug symbols of abc: " in first.stderr
    assert "downloading" not in second.stderr
    assert asked == [f"/buildid/{program.build_id}/debuginfo"]


@pytest.mark.usefixtures("downloads")
def test_source_is_downloaded(tmp_path):
    program = Program(tmp_path, MOVE_SOURCE)
    files = {"debuginfo": program.debug.read_bytes(), "source": b"from the server\n" * 50}
    with slow_server(files) as (settings, _):
        assert "from the server" in program.ask("annotate", "B", **settings).stdout


@pytest.mark.usefixtures("downloads")
def test_wrong_file_from_a_server_is_not_believed(program, tmp_path):
    other = compile_to(tmp_path / "other", "abc.c", "-DB=D")
    with slow_server({"debuginfo": other.read_bytes()}) as (settings, asked):
        assert folded(program, **settings) == NAMELESS and asked


@pytest.mark.usefixtures("downloads")
def test_server_that_is_down_is_named_once_and_the_answer_stands(program):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        result = program.ask("folded", "--debuginfo", DEBUGINFOD_URLS=url)
    assert weights(result) == NAMELESS
    assert result.stderr.count("from $DEBUGINFOD_URLS: Connection refused") == 1

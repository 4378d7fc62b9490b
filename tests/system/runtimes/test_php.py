"""PHP's functions among the native ones, in real interpreters."""

import contextlib
import json
import re
import shutil
import socket
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from archive import unpacked
from interpreters import (
    assert_share,
    assert_whole_and_named,
    frames,
    from_conda,
    gained,
    only,
    start,
    tell,
    warm_up,
    work,
)
from managed import SOURCES
from recorder import HZ, Recorder, wait_until
from servers import Nginx, PhpFpm, Postgres
from weights import weight, whole_share

SERVICE = SOURCES / "service.php"
NATIVE = r"(;[^;]*(?<!_\[j\]))+;"
OPCACHE = ["-dopcache.enable_cli=1", "-dopcache.file_update_protection=0"]
JIT = [*OPCACHE, "-dopcache.jit_buffer_size=16M"]
MODES = {
    "plain": [],
    "opcache": OPCACHE,
    "tracing": [*JIT, "-dopcache.jit=tracing"],
    "function": [*JIT, "-dopcache.jit=function"],
}
DEBIAN_13 = ["php8.4-cli", "php8.4-opcache", "libc6", "libxml2", "libssl3t64", "libpcre2-8-0"]
DEBIAN_13 += ["libsodium23", "libargon2-1", "liblzma5", "libzstd1", "zlib1g"]

EXTRA = [pytest.mark.slow, pytest.mark.unsanitized]
OTHER_VERSIONS = [pytest.param(version, marks=EXTRA) for version in ("8.1", "8.4", "8.5")]


def debian_13():
    """Its stripped 8.4, unpacked with the libraries that it needs."""
    root = unpacked("debian-php", DEBIAN_13, "trixie")
    loader, opcache = next(root.glob("lib/*/ld-linux*")), next(root.glob("lib/php/*/opcache.so"))
    php = [loader, "--library-path", loader.parent, root / "bin/php8.4"]
    return [*php, "-n", f"-dzend_extension={opcache}"]


def service(version, mode="plain"):
    if version in ("debian", "8.4"):
        php = ["php"] if version == "debian" else debian_13()
    else:
        php = [from_conda(f"php={version}", "php")]
        php += ["-dzend_extension=opcache"] if version == "8.1" else []
    return [*php, *MODES[mode], SERVICE]


def started(recorder, serve, version="debian", mode="plain"):
    process = serve(*service(version, mode))
    assert process.first_line == ("jit\n" if mode in ("tracing", "function") else "ready\n")
    warm_up(recorder, process, "shares 0.1")
    return process


def shop(*names):
    return frames(*(f"Shop\\{name}" for name in names), file="service.php")


def builtin(name):
    return re.escape(f";{name}_[j]")


def assert_walked(stacks):
    """A trace that calls the JIT compiler moves the stack pointer, so native callers end there."""
    assert weight(stacks, frames("{main}", file="service.php")) >= 0.99 * weight(stacks), stacks
    assert_whole_and_named(only(stacks, r"^(?!.*\[unknown\];(\[opcache\.so|zend_jit_))"))


def line_of(comment):
    return SERVICE.read_text().split(comment)[0].count("\n") + 1


@pytest.mark.parametrize(
    "version, mode",
    [
        ("debian", "plain"),
        pytest.param("debian", "tracing", marks=pytest.mark.in_guests),
        pytest.param("debian", "function", marks=EXTRA),
        *(
            pytest.param(version, mode, marks=EXTRA)
            for version in ("8.1", "8.4", "8.5")
            for mode in ("plain", "tracing")
        ),
    ],
)
def test_functions_have_their_shares(recorder, serve, version, mode):
    process = started(recorder, serve, version, mode)
    stacks, spent = work(recorder, process, f"shares {max(1, 400 / HZ)}")
    assert_walked(stacks)
    sorts = shop("rank") + builtin("usort") + NATIVE + shop("compare", "spin")
    for path, own in zip([shop("Cart::total", "spin"), shop("light", "spin"), sorts], spent):
        assert_share(stacks, f"{shop('serve')};{path}", own / sum(spent))
    # Starting takes an emulator long, in libraries whose debug symbols would help.
    said = recorder.ask("report", "--last=1h", f"--pid={process.pid}", "--match=serve").stderr
    assert not re.search("debug symbols|native frames|nothing matches", said), said


@pytest.mark.parametrize(
    "version, mode",
    [
        ("debian", "plain"),
        pytest.param("debian", "tracing", marks=EXTRA),
        *(pytest.param(version, "opcache", marks=EXTRA) for version in ("8.1", "8.4", "8.5")),
    ],
)
def test_calls_of_every_shape(recorder, serve, version, mode):
    process = started(recorder, serve, version, mode)
    stacks, spent = work(recorder, process, "shapes 1")
    assert_walked(stacks)
    spin = ";" + shop("spin")
    in_fiber = shop("in_fiber", "rank") + builtin("usort") + NATIVE + shop("compare")
    paths = [
        shop("digest") + builtin("array_map") + NATIVE + "zend_call_function" + builtin("md5"),
        shop("iterate", "tree", "branches") + NATIVE + shop("leaves") + spin,
        shop("schedule") + builtin("Fiber::resume") + NATIVE + in_fiber + spin,
        shop("render") + ";" + frames("{main}", file="template.php") + spin,
        shop("größe猫") + spin,
        frames("class@anonymous::run", file="service.php") + spin,
        shop("Cart::__call") + spin,
        frames("{closure}", file=f"service.php:{line_of('// the closure')}") + spin,
    ]
    for path, own in zip(paths, spent, strict=True):
        assert_share(stacks, f"{shop('serve')};{path}", own / sum(spent))


def test_a_brief_callback_leaves_its_callers_in_place(recorder, serve):
    stacks, _ = work(recorder, started(recorder, serve), "briefly 0.5")
    calling = only(stacks, ";zend_call_function")
    in_order = r";zend_execute;\{main\}.*" + shop("briefly") + builtin("array_map") + NATIVE
    assert weight(calling, in_order + "zend_call_function") == weight(calling), calling
    assert 0 < weight(calling, ";zend_call_function;" + shop("same")) < weight(calling)


@pytest.mark.parametrize("version", ["debian", *OTHER_VERSIONS])
def test_annotate_finds_the_hot_line(recorder, serve, version):
    process = started(recorder, serve, version)
    tell(process, "shares 0.3")
    words = ["annotate", "--last=1h", f"--pid={process.pid}", "Shop\\spin"]
    lines = json.loads(recorder.query(*words, "--json"))["lines"]
    assert max(lines, key=lambda line: line["total"])["line"] == line_of("// hot")
    assert "// hot" in recorder.query(*words)


def test_a_compiled_regular_expression_counts_as_its_builtin(recorder, serve):
    stacks, _ = work(recorder, started(recorder, serve), "search 0.3")
    path = r";\{main\}.*" + shop("serve", "search") + builtin("preg_match_all") + "$"
    assert weight(stacks, path) > weight(stacks) / 2, stacks
    assert weight(stacks, r";\{main\}") >= 0.99 * weight(stacks)


def test_code_compiled_where_other_code_was_has_its_own_name(recorder, serve):
    made = only(work(recorder, started(recorder, serve), "remade 0.7")[0], r"\(made\d+\.php:")
    for number in range(10, 20):
        assert_share(made, frames("{closure}", file=f"made{number}.php:1"), 1 / 10)


def test_deep_recursion_keeps_the_leaf_and_is_marked(recorder, serve):
    stacks, _ = work(recorder, started(recorder, serve), "deep 0.2")
    deep = rf"^[^;]*;\[truncated\];({shop('recurse')};){{300,}}.*{shop('light', 'spin')}"
    assert weight(stacks, deep) == weight(stacks, shop("spin")) > 0, stacks


@pytest.mark.parametrize("damage", ["cycle", "wild"])
def test_damaged_frames_cost_only_that_stack(recorder, serve, damage):
    process = started(recorder, serve)
    stacks, _ = work(recorder, process, f"{damage} 0.1")
    damaged = rf"^php;\[truncated\];.*{shop('serve', 'light', 'spin')}"
    assert weight(stacks, damaged) == weight(stacks, shop("spin")) > 0, stacks
    assert_whole_and_named(work(recorder, process, "shares 0.2")[0])


@pytest.mark.parametrize("mode", ["plain", pytest.param("tracing", marks=EXTRA)])
def test_a_sleeper_that_is_older_than_the_daemon(mode):
    with contextlib.closing(Recorder(window="1s")) as recorder:
        process = start(recorder, service("debian", mode))
        process.stdout.readline()
        tell(process, "doze 0")
        recorder.start()
        layers = rf";zend_execute;\{{main\}}.*{shop('doze')}(;{shop('recurse')}){{81}};[^;]*"
        path = layers + builtin("array_map") + NATIVE + "[^;]*" + builtin("fgets")

        def waited():
            return weight(recorder.folded("--kind=offcpu", f"--pid={process.pid}"), path)

        wait_until(waited, "the wait shows while it lasts")
        assert "fgets" in recorder.query("stacks", f"--pid={process.pid}")


def test_a_read_from_a_server_that_speaks_first_waits_for_the_network(recorder, serve):
    process = started(recorder, serve)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        print("consult", port, file=process.stdin, flush=True)
        with server.accept()[0] as connection:
            for _ in ("greeting", "answer"):
                time.sleep(0.2)
                connection.sendall(b"hello\n")
                connection.recv(64)
    process.stdout.readline()
    waits = recorder.folded("--kind=offcpu", f"--pid={process.pid}", f"--target=*:{port}")
    reading = shop("consult") + builtin("fgets")
    assert weight(waits, reading + r".*\[wait:network\]$") > 200_000, waits
    assert not weight(waits, r"\[wait:poll\]$"), waits


@pytest.mark.parametrize(
    "old, new, hint",
    [
        (b"By: PHP/8.2.", b"By: PHP/8.0.", r"PHP 8\.0\.\d+ [^:]*: only 8\.1 to 8\.5 are supported"),
        (b"By: PHP/8.2.", b"By: PHP/8.6.", r"PHP 8\.6\.\d+ [^:]*: only 8\.1 to 8\.5 are supported"),
        (b"By: PHP/8.2.", b"By: PHP/8.4.", "its functions have another layout"),
        (b"\0executor_globals\0", b"\0executor_globalz\0", "it is a thread-safe build"),
    ],
    ids=["older", "newer", "layout", "thread-safe"],
)
def test_an_unsupported_build_has_native_frames_and_says_why(
    recorder, serve, tmp_path, old, new, hint
):
    copy = Path(shutil.copy(shutil.which("php"), tmp_path))
    image = copy.read_bytes().replace(old, new)
    if "thread-safe" in hint:
        image = image.replace(b"\0php_ini_scanned_files\0", b"\0executor_globals_id\0\0\0")
    copy.write_bytes(image)
    process = serve(copy, "-n", SERVICE)
    warm_up(recorder, process, "shares 0.1")
    result = recorder.ask("folded", "--last=1h", f"--pid={process.pid}")
    assert ";execute_ex" in result.stdout and "_[j]" not in result.stdout
    assert re.search(hint, result.stderr) and "debug symbols" not in result.stderr


# php-fpm


@pytest.fixture(scope="module")
def page(recorder):
    """Requests it through nginx. Its `worker` is the selection of the one that serves it."""
    with contextlib.closing(PhpFpm(recorder.cgroup)) as fpm, contextlib.closing(
        Nginx(recorder.cgroup, site=fpm.site(SOURCES / "page.php"), workers=1)
    ) as nginx:

        def request(query):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"http://127.0.0.1:{nginx.port}/?{query}") as answer:
                return int(answer.readline())

        request.worker = f"--pid={request('rounds=10000000')}"
        recorder.settle()
        yield request


def place_of(recorder, worker):
    recorder.settle()
    groups = json.loads(recorder.query("stacks", worker, "--json"))["groups"]
    return {frame for group in groups for frame in group["stack"]}


@pytest.mark.slow
def test_a_worker_has_the_functions_of_its_requests(recorder, page):
    stacks = gained(recorder, lambda: [page("rounds=10000000") for _ in range(20)], page.worker)
    assert whole_share(stacks) >= 0.99
    path = ";php_execute_script;.*" + frames("{main}", "render", file="page.php")
    assert weight(stacks, path) > 0.9 * weight(stacks), stacks
    said = recorder.ask("report", "--last=1h", "--comm=www").stderr
    assert "debug symbols" not in said and "nothing matches" not in said


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["rounds=1", "fail"])
def test_an_idle_worker_has_no_frames_of_its_last_request(recorder, page, ending):
    with pytest.raises(urllib.error.HTTPError) if ending == "fail" else contextlib.nullcontext():
        page(ending)
    wait_until(lambda: {"accept", "_start"} <= place_of(recorder, page.worker), "it is idle")
    assert not [frame for frame in place_of(recorder, page.worker) if frame.endswith("_[j]")]


@pytest.mark.slow
def test_a_worker_that_waits_for_a_database_has_its_function_and_its_peer(recorder, page):
    with contextlib.closing(Postgres(recorder.cgroup)) as database, ThreadPoolExecutor() as pool:
        page(f"database={database.port}")
        recorder.settle()
        holder = start(recorder, database.client("psql", "-XqAt", "postgres"))
        with contextlib.closing(holder.stdin):
            tell(holder, "select pg_advisory_lock(1);")
            request = pool.submit(page, f"database={database.port}")
            method = "Orders::lock (page.php)_[j]"
            wait_until(lambda: method in place_of(recorder, page.worker), "it waits for the lock")
            recorder.await_window_end()
            recorder.await_window_end()
        request.result()

    waits = json.loads(recorder.query("why", "--last=1h", page.worker, "--json"))["waits"]
    (wait,) = [wait for wait in waits if wait["reason"] == "network" and method in wait["frames"]]
    assert "PDO::query_[j]" in wait["frames"]
    assert wait["target"].endswith(f"127.0.0.1:{database.port}")

"""`record -e alloc`, `brk` and `mmap`, against what programs know of their own memory."""

import re
import subprocess

import pytest
from binaries import compile_to, tool
from paths import PROGRAMS, ROOT
from recorder import EMULATED, Cgroup, wait_until
from recording import Recording
from servers import Redis
from weights import own_answer, weight, whole_share

FORMS = ROOT / "tests/programs/allocations"
LEAKER = PROGRAMS / "leaker"
ROUNDS = "500" if EMULATED else "10000"
PRELOADS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}
# A place is sampled in strata, so each doubling of its threshold errs by one threshold at most, and
# a threshold holds for 256 records or more.
SAMPLING_ERROR = 0.02
HOARDED_BYTES = 32 << 20  # blocks of this size are all recorded


@pytest.fixture(scope="module")
def leaker(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("leaker")).run("-e", "alloc", LEAKER, ROUNDS, "0")


def check_leaker(recording, suffix=""):
    truth = own_answer(recording.stdout)
    leaked, allocated = recording.self_weights("leak"), recording.self_weights("alloc")
    assert leaked["leak" + suffix] >= 0.9 * sum(leaked.values()), leaked
    assert leaked["leak" + suffix] == pytest.approx(truth["leak"], rel=SAMPLING_ERROR)
    assert "churn" in next(iter(allocated)), allocated
    churned = weight(recording.folded("--kind", "alloc"), ";churn\\b")
    assert churned == pytest.approx(truth["churn"], rel=SAMPLING_ERROR)
    assert not weight(recording.folded("--kind", "leak"), ";churn\\b")


@pytest.mark.in_guests
def test_a_leak_is_told_from_churn_in_the_same_pages(leaker):
    check_leaker(leaker)
    assert whole_share(leaker.folded("--kind", "alloc")) == 1
    assert "_start;" in next(iter(leaker.folded("--kind", "leak", "--match", "^leak$")))


@pytest.mark.slow
def test_the_leaked_bytes_are_those_that_valgrind_finds(leaker, with_system_debug_files):
    command = ["valgrind", "--leak-check=full", "--show-leak-kinds=all", LEAKER, ROUNDS, "0"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    records = re.findall(r"([\d,]+) bytes in .*\n.*malloc.*\n.*: leak ", report)
    found = sum(int(size.replace(",", "")) for size in records)
    assert leaker.self_weights("leak")["leak"] == pytest.approx(found, rel=SAMPLING_ERROR)


def test_pythons_large_objects_have_its_frames(tmp_path):
    script = ROOT / "tests/programs/leaker.py"
    recording = Recording(tmp_path).run("-e", "alloc", "/usr/bin/python3", script, "5000")
    check_leaker(recording, " (leaker.py)")
    assert whole_share(recording.folded("--kind", "alloc")) == 1


def test_a_slow_leak_of_python_is_not_drowned_by_churn_of_the_same_size(tmp_path):
    """The native stacks of the two are the same."""
    script = """import os
kept, size = [], 2000
def churn():
    for i in range(1000): block = b"a" * size
def leak(): return b"b" * size
for i in range(200): churn(); kept.append(leak())
print(sum(map(bytes.__sizeof__, kept)), flush=True)
os._exit(0)"""
    recording = Recording(tmp_path).run("-e", "alloc", "/usr/bin/python3", "-Sc", script)
    leaked = recording.json("report", "--kind", "leak", "--match", r"^leak \(")
    assert leaked["total"] == int(recording.stdout)


@pytest.mark.slow
def test_rusts_containers_leave_the_bytes_to_their_caller(tmp_path):
    source = tmp_path / "hoard.rs"
    source.write_text(
        "#[no_mangle] fn hoard(i: u32) { let mut map = std::collections::HashMap::new();\n"
        'map.insert(format!("{i:0100}"), vec![1u8; 1000]); std::mem::forget(map); }\n'
        "fn main() { for i in 0..500 { hoard(i) } }\n"
    )
    program = compile_to(tmp_path / "hoard", source, "-Copt-level=0")
    leaked = Recording(tmp_path).run("-e", "alloc", program).self_weights("leak")
    assert leaked["hoard"] > 0.99 * sum(leaked.values()), leaked


def test_a_malloc_that_passes_its_calls_on_counts_them_once(tmp_path):
    source = tmp_path / "wrapper.c"
    source.write_text(
        "#include <stddef.h>\nvoid *__libc_malloc(size_t); volatile int calls;\n"
        "void *malloc(size_t size) { void *block = __libc_malloc(size); calls++; return block; }\n"
    )
    wrapper = compile_to(tmp_path / "wrapper.so", source, "-shared", "-fPIC")
    command = ["env", f"LD_PRELOAD={wrapper}", LEAKER, ROUNDS, "0"]
    check_leaker(Recording(tmp_path).run("-e", "alloc", *command))


def test_a_process_that_is_moved_into_an_empty_cgroup_is_probed(tmp_path):
    cgroup = Cgroup()
    with subprocess.Popen([LEAKER, "0", "1000"]) as process:
        try:
            recording = Recording(tmp_path).attach(
                "-e", "alloc", "-d", "3s", "--cgroup", cgroup.path
            )
            (cgroup.path / "cgroup.procs").write_text(str(process.pid))
            assert recording.wait().self_weights("leak")["leak"]
        finally:
            process.kill()
    cgroup.close()


def test_it_states_the_slowdown(leaker):
    """The leaker does little but allocate, and a trap costs many times what a call does."""
    stated = re.search(
        r"probes took (\d+)% .* (?:about|over) ([\d.]+) times as slow", leaker.stderr
    )
    assert stated and int(stated[1]) > 50 and float(stated[2]) > 2, leaker.stderr


def test_a_program_that_seldom_allocates_is_not_called_slow(tmp_path):
    words = ["-e", "alloc", "sh", "-c", "head -c 2000000 /usr/bin/python3 | xz >/dev/null"]
    stated = re.search(r"about ([\d.]+) times as slow", Recording(tmp_path).run(*words).stderr)
    assert stated and float(stated[1]) < 1.1


def check_forms(recording):
    """So few calls are all recorded, and so the bytes are exact."""
    truth = own_answer(recording.stdout)
    allocated, leaked = recording.self_weights("alloc"), recording.self_weights("leak")
    assert {name: allocated.get(name, 0) for name in truth} == truth
    kept = {name: size if name.startswith("keep") else 0 for name, size in truth.items()}
    assert {name: leaked.get(name, 0) for name in truth} == kept
    assert whole_share(recording.folded("--kind", "alloc")) == 1


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")

    def build(suffix):
        program = folder / suffix
        flags = [] if suffix == "rs" else ["-fno-optimize-sibling-calls", "-g0"]
        return (
            program if program.exists() else compile_to(program, FORMS / f"forms.{suffix}", *flags)
        )

    return build


@pytest.mark.slow
@pytest.mark.parametrize("allocator", PRELOADS)
@pytest.mark.parametrize("language", ["c", "cc", "rs"])
def test_each_form_counts_once_and_is_held_until_it_is_freed(tmp_path, forms, language, allocator):
    command = ["env", f"LD_PRELOAD={PRELOADS[allocator]}", forms(language)]
    recording = Recording(tmp_path).run("-e", "alloc", *command)
    check_forms(recording)
    library = PRELOADS[allocator].partition(".")[0] or "libc"
    rows = recording.json("report", "--kind", "leak", "--match", "^keep")["functions"]
    assert any(library in row["module"] for row in rows), rows


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["shared", "static"])
def test_musl(tmp_path, flags):
    flags = [*flags, "-fno-optimize-sibling-calls"]
    program = compile_to(tmp_path / "forms", FORMS / "forms.c", *flags, compiler="musl-gcc")
    check_forms(Recording(tmp_path).run("-e", "alloc", program))


@pytest.mark.slow
@pytest.mark.in_guests
def test_the_forms_where_each_probe_is_attached_by_itself(tmp_path):
    check_forms(Recording(tmp_path).run("-e", "alloc", PROGRAMS / "forms"))


@pytest.mark.slow
@pytest.mark.parametrize("allocator", PRELOADS)
def test_the_exception_of_an_impossible_request_is_still_caught(tmp_path, forms, allocator):
    command = ["env", f"LD_PRELOAD={PRELOADS[allocator]}", forms("cc"), "throw"]
    assert "caught" in Recording(tmp_path).run("-e", "alloc", *command).stdout


def test_a_running_process_is_probed_for_ten_seconds_and_its_leaks_have_ages(tmp_path):
    with subprocess.Popen([LEAKER, "0", "2000"]) as process:
        try:
            recording = Recording(tmp_path).attach("-e", "alloc", "-p", str(process.pid)).wait()
            assert process.poll() is None
        finally:
            process.kill()
    assert "recording for 10s" in recording.stderr and recording.figure("elapsed") >= 10
    leaked = recording.self_weights("leak")
    assert leaked["leak"] >= 0.9 * sum(leaked.values())
    assert leaked["leak"] == recording.self_weights("alloc")["leak"]
    assert whole_share(recording.folded("--kind", "alloc")) == 1

    # What is under a second old is what was allocated in the last second, to the millisecond.
    groups = recording.json("report", "--by", "age", "--match", "^leak$")["groups"]
    ages = {group["age"]: group["total"] for group in groups}
    assert {"under 1s", "1s-3s", "3s-10s"} <= set(ages) and sum(ages.values()) == leaked["leak"]
    last_second = weight(recording.folded("--kind", "leak", "--last", "1s"), ";leak;")
    assert ages["under 1s"] == pytest.approx(last_second, abs=2 * 200)


def test_what_goes_with_a_worker_or_an_exec_is_no_leak(tmp_path):
    script = f"read go; {LEAKER} 3000 100 >/dev/null; echo done; read go; exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(["bash", "-c", script], **pipes) as server:
        recording = Recording(tmp_path).attach("-e", "alloc", "-d", "1h", "-p", str(server.pid))
        for line, answer in ("go\n", "done\n"), ("go\nagain\n", "again\n"):
            server.stdin.write(line)
            assert server.stdout.readline() == answer
        recording.stop()
    allocated = recording.folded("--kind", "alloc")
    assert weight(allocated, "^leaker;.*;leak;") and weight(allocated, "^bash;")
    assert not weight(recording.folded("--kind", "leak"), "^(leaker|bash);")
    assert "before they were probed" in recording.stderr


@pytest.mark.slow
def test_a_stock_redis_holds_what_it_was_sent(tmp_path):
    """It has jemalloc, and stays in a unit's cgroup."""
    cgroup = Cgroup()
    try:
        redis = Redis(cgroup)
        recording = Recording(tmp_path).attach("-e", "alloc", "-d", "1h", "--cgroup", cgroup.path)
        commands = "".join(f"SETRANGE key{i} 99999 x\nECHO {'y' * 50000}\n" for i in range(200))
        tool("redis-cli", "-p", str(redis.port), stdin=commands)
        clients = ["redis-cli", "-p", str(redis.port), "info", "clients"]
        wait_until(lambda: "connected_clients:1\n" in tool(*clients), "the client is gone")
        recording.stop()
        redis.close()
    finally:
        cgroup.close()
    leaked = recording.folded("--kind", "leak")
    assert weight(leaked, ";setrangeCommand;") == pytest.approx(200 * 100_000, rel=0.01)
    assert weight(leaked, ";setrangeCommand;") > 0.95 * weight(leaked)
    assert whole_share(leaked) == 1


def hoarder(folder, steps):
    """Its allocator gives out only addresses."""
    source = folder / "hoard.c"
    source.write_text(
        "#include <sys/wait.h>\n#include <unistd.h>\n"
        "__attribute__((noipa)) long je_malloc(long size) { static long at; return at += size; }\n"
        f"static void hoard(int blocks) {{ while (blocks--) je_malloc({HOARDED_BYTES}); }}\n"
        f"int main(void) {{ {steps} }}\n"
    )
    return compile_to(folder / "hoard", source)


@pytest.mark.slow
@pytest.mark.unsanitized
def test_more_leaked_blocks_than_the_kernel_can_hold_keep_their_total(tmp_path):
    recording = Recording(tmp_path).run("-e", "alloc", hoarder(tmp_path, "hoard(600000);"))
    assert weight(recording.folded("--kind", "alloc")) == 600_000 * HOARDED_BYTES
    leaked = weight(recording.folded("--kind", "leak"))
    assert leaked == pytest.approx(600_000 * HOARDED_BYTES, rel=SAMPLING_ERROR)


@pytest.mark.slow
def test_clearing_out_the_blocks_that_went_with_an_exec_keeps_the_others(tmp_path):
    """They are cleared out when a window ends, if there are many."""
    steps = 'hoard(20000); if (!fork()) hoard(50000), execlp("true", "true", (char *)0);'
    steps += "wait(0); sleep(12);"
    recording = Recording(tmp_path).run("-e", "alloc", hoarder(tmp_path, steps))
    assert weight(recording.folded("--kind", "leak")) == 20_000 * HOARDED_BYTES


def test_a_program_without_an_allocators_symbols_is_said_to_be(tmp_path):
    program = compile_to(tmp_path / "forms", FORMS / "forms.c", "-static", "-s")
    assert "had a malloc() with a symbol" in Recording(tmp_path).run("-e", "alloc", program).stderr


@pytest.mark.in_guests
def test_growth_is_of_the_bytes_that_become_usable(tmp_path):
    recording = Recording(tmp_path).run("-e", "brk,mmap", PROGRAMS / "grower")
    truth = own_answer(recording.stdout)
    none = dict.fromkeys(["shrinking", "failing", "reserving", "replacing"], 0)
    for kind, expected in ("brk", {"by_brk": truth.pop("by_brk")}), ("mmap", truth):
        grown = recording.self_weights(kind)
        assert {name: grown.get(name, 0) for name in expected | none} == expected | none
        assert whole_share(recording.folded("--kind", kind)) == 1


def test_stacks_are_whole_inside_a_probed_allocator(tmp_path):
    """A probe on malloc's return has replaced its caller's address on the stack."""
    recording = Recording(tmp_path).run("-e", "alloc,brk,cpu", LEAKER, "3000", "0")
    grown = recording.folded("--kind", "brk")
    assert whole_share(grown) == 1 and weight(grown, ";main;(leak|churn);malloc;") == weight(grown)
    # For a moment, as the kernel replaces that address, only its own registers have the true one.
    replacing = r";handler_chain_\[k\](;(prepare_uretprobe|arch_uretprobe_hijack).*)?$"
    stacks = {
        stack: n for stack, n in recording.folded().items() if not re.search(replacing, stack)
    }
    assert whole_share(stacks) > 0.99

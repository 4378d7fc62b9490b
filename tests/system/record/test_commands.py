"""`record` of a command, of processes and of a unit: what it takes in, and how it ends."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from binaries import compile_to, gcc_cc1
from paths import LOOKBACK, PROGRAMS
from recorder import HZ, Cgroup, Recorder, wait_until
from recording import Recording
from weights import sampling_error, weight, whole_share

SAMPLE_US = 1e6 / 999
STRATUM_US = 10_000  # of short waits, by which each threshold that a thread has had can err
XZ = "head -c 400000 /usr/bin/python3 | xz >/dev/null"
LEAKER = [PROGRAMS / "leaker", "0", "1000"]
SPINNER = [PROGRAMS / "callers", "1", "10000000000"]


@pytest.fixture
def cgroup():
    made = Cgroup()
    yield made
    made.close()


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def comm(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()


def child_named(pid, name):
    return wait_until(lambda: [c for c in children(pid) if comm(c) == name], f"{name} runs")[0]


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


# Stacks


@pytest.mark.in_guests
@pytest.mark.parametrize(
    "command, frame",
    [
        (["sh", "-c", XZ], ";lzma_code;"),
        # The extension and its library come through dlopen().
        (["/usr/bin/python3", "-Sc", "import bz2; bz2.compress(bytes(range(256)) * 4000)"], "BZ2_"),
    ],
    ids=["children", "dlopen"],
)
def test_a_commands_stacks_are_whole_from_its_first_samples(tmp_path, command, frame):
    recording = Recording(tmp_path).run("--", *command)
    stacks = recording.folded()
    assert weight(stacks, frame) > 0.3 * weight(stacks), stacks
    assert recording.json("status")["stacks"]["table_pending"] == 0
    assert whole_share(stacks) > 0.97, stacks
    assert not weight(recording.folded("--kind", "offcpu"), r"\[wait:stopped\]")


def test_the_summary_has_the_commands_own_figures(tmp_path):
    """Python reads the kernel's counts for itself, just before it leaves."""
    script = """import os, resource, time
began = time.monotonic()
for i in range(300): time.sleep(0.001)
pages = bytearray(b"x") * 40_000_000
while time.process_time() < 0.5: sum(range(10000))
used = resource.getrusage(resource.RUSAGE_SELF)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_nvcsw + used.ru_nivcsw,
      used.ru_minflt + used.ru_majflt, flush=True)
os._exit(0)"""
    recording = Recording(tmp_path).run("/usr/bin/python3", "-Sc", script)
    elapsed, cpu_s, switches, faults = map(float, recording.stdout.split())
    assert recording.figure("elapsed") >= elapsed
    assert recording.figure("user") + recording.figure("system") == pytest.approx(cpu_s, abs=0.05)
    assert recording.figure("user") > 0.25
    assert 300 <= recording.figure("context switches") <= switches + 20
    assert recording.figure("page faults") == pytest.approx(faults, abs=200)
    assert recording.figure("CPU migrations") <= switches
    perf = subprocess.run(["perf", "stat", "-e", "cycles", "true"], capture_output=True, text=True)
    for name in "cycles", "instructions", "instructions per cycle":
        is_unsupported = f"not supported  {name}" in recording.stderr
        assert is_unsupported == ("not supported" in perf.stderr)

    assert weight(recording.folded()) == pytest.approx(
        cpu_s * 1e6, abs=sampling_error(cpu_s * 1e6, SAMPLE_US)
    )
    assert weight(recording.folded("--kind", "offcpu"), r"\[wait:sleep\]") >= 0.3e6 - 5 * STRATUM_US
    assert weight(recording.folded("--kind", "faults"))


def test_what_it_says_to_run_next_works(tmp_path):
    folder = tmp_path / "it's here"
    events = f"cpu,offcpu,alloc,uprobe:{PROGRAMS}/leaker:leak"
    recording = Recording(folder).run("-e", events, PROGRAMS / "leaker", "200", "100")
    commands = recording.stderr.partition("To see the result:\n")[2].splitlines()
    assert [shlex.split(command)[1] for command in commands] == ["report", "why"] + 3 * [
        "report"
    ] + ["flame"]
    for command in commands:
        printed = subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)
        assert "leaker" in (printed or (tmp_path / "flame.html").read_text())


@pytest.mark.parametrize("hz", [99, 4000])
def test_the_frequency_is_that_of_the_samples(tmp_path, hz):
    recording = Recording(tmp_path).run("-F", str(hz), "sh", "-c", XZ)
    samples = weight(recording.folded("--count", "samples"))
    assert weight(recording.folded()) / samples == pytest.approx(1e6 / hz, rel=0.01)


def test_only_what_runs_on_the_chosen_cpus_is_recorded(tmp_path):
    script = (
        f"taskset -c 0 {PROGRAMS}/callers 1 1000000 & taskset -c 1 {PROGRAMS}/leaker 90000 0; wait"
    )
    words = ["-C", "1", "-e", "cpu,offcpu,syscalls:sys_enter_getppid", "sh", "-c", script]
    recording = Recording(tmp_path).run(*words)
    assert weight(recording.folded(), "^leaker;")
    for kind in "wall", "calls":
        assert not weight(recording.folded("--kind", kind), "^callers;")


# Running processes


def test_a_process_is_recorded_with_its_new_children_until_it_ends(tmp_path, cgroup):
    other = cgroup.start(SPINNER)
    shell = cgroup.start(["sh", "-c", f"read go; {XZ}"], stdin=subprocess.PIPE)
    wait_until(
        lambda: b"read go" in Path(f"/proc/{shell.pid}/cmdline").read_bytes()[:16], "it reads"
    )
    recording = Recording(tmp_path).attach("-p", str(shell.pid))
    shell.communicate(b"go\n")
    stacks = recording.wait().folded()
    assert weight(stacks, "^xz;") and not weight(stacks, "^callers;") and other.poll() is None


def test_a_unit_is_recorded_for_a_duration_with_whole_stacks(tmp_path, cgroup):
    unit = Cgroup(cgroup)
    unit.path.rmdir()
    unit.path = cgroup.path / f"{cgroup.path.name}-api.service"
    unit.path.mkdir()
    cgroup.start(LEAKER)
    spinner = unit.start(SPINNER)
    wait_until(lambda: comm(spinner.pid) == "callers", "it runs")
    recording = Recording(tmp_path).run("-u", unit.path.stem, "-d", "1s")
    unit.close()
    stacks = recording.folded("--kind", "wall")
    assert weight(stacks, "^callers;") == weight(stacks) and whole_share(recording.folded()) > 0.97
    assert weight(recording.folded(), ";run;") and recording.figure("elapsed") >= 1
    assert recording.json("report")["recorded_s"] >= 1


def test_with_a_target_the_command_only_sets_the_time(tmp_path, cgroup):
    spinner = cgroup.start(SPINNER)
    recording = Recording(tmp_path).run(
        "-p", str(spinner.pid), "sh", "-c", "sleep 1; exit 3", status=3
    )
    stacks = recording.folded("--kind", "wall")
    assert weight(stacks, "^callers;") and not weight(stacks, "^sleep;")


# Ends


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -SEGV $$", 128 + signal.SIGSEGV)])
def test_the_commands_status_is_passed_on(tmp_path, script, status):
    recording = Recording(tmp_path).run("sh", "-c", script, status=status)
    assert "elapsed" in recording.stderr and recording.json("status")["store"]["files"]


@pytest.mark.parametrize("command, status", [("no-such-command", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_run_leaves_no_store(tmp_path, command, status):
    recording = Recording(tmp_path).run(command, status=status)
    assert f"cannot run {command}" in recording.stderr and not recording.store.exists()


def test_the_command_has_our_input_signals_limits_and_privileges(tmp_path):
    script = (
        "cat; grep -E 'Sig(Blk|Ign)|Cap|NoNewPrivs' /proc/self/status; ulimit -n; ls /proc/self/fd"
    )
    (tmp_path / "input").write_text("typed\n")
    with open(tmp_path / "input") as typed:
        recording = Recording(tmp_path).run("bash", "-c", script, stdin=typed)
    assert recording.stdout == subprocess.check_output(
        ["bash", "-c", script], input="typed\n", text=True
    )


def test_at_the_duration_the_command_is_ended(tmp_path):
    recording = Recording(tmp_path).run("-d", "300ms", "sleep", "1000")
    assert "ending sleep with SIGTERM" in recording.stderr
    assert weight(recording.folded("--kind", "offcpu"), r"^sleep;.*\[wait:sleep\]")


def test_the_duration_leaves_out_the_time_for_which_the_command_is_held(tmp_path):
    """gcc's compiler is large, and takes longer than that to index."""
    cc1 = gcc_cc1()
    os.mkfifo(source := tmp_path / "source.c")
    recording = Recording(tmp_path).run("-d", "100ms", cc1, "-quiet", "-o", os.devnull, source)
    assert "ending" in recording.stderr and recording.figure("elapsed") >= 0.1


def test_an_interrupt_ends_the_recording_and_the_command(tmp_path):
    recording = Recording(tmp_path).start("-e", "alloc", *LEAKER)
    leaker = child_named(recording.process.pid, "leaker")
    wait_until(lambda: "nanosleep" in Path(f"/proc/{leaker}/wchan").read_text(), "it has leaked")
    recording.process.send_signal(signal.SIGINT)
    assert recording.wait(128 + signal.SIGINT).self_weights("leak")["leak"]


def test_a_sanitizer_can_still_trace_the_command(tmp_path):
    source = tmp_path / "clean.c"
    source.write_text("int main(void) { return 0; }\n")
    Recording(tmp_path).run(compile_to(tmp_path / "clean", source, "-fsanitize=leak"))


def test_a_debugger_can_still_trace_its_child(tmp_path):
    source = tmp_path / "debugger.c"
    source.write_text(
        "#include <sys/ptrace.h>\n#include <sys/wait.h>\n#include <unistd.h>\n"
        "int main(void) { int status; if (!fork()) return ptrace(PTRACE_TRACEME, 0, 0, 0) < 0;\n"
        "wait(&status); return status != 0; }\n"
    )
    Recording(tmp_path).run("sh", "-c", f"{compile_to(tmp_path / 'debugger', source)} && true")


def test_without_ptrace_the_command_has_no_tracer(tmp_path):
    recording = Recording(tmp_path).run("--no-ptrace", "grep", "TracerPid", "/proc/self/status")
    assert recording.stdout.split() == ["TracerPid:", "0"]


def test_a_stopped_command_stays_so_until_it_is_continued(tmp_path):
    recording = Recording(tmp_path).start("sh", "-c", "kill -STOP $$; echo continued")
    shell = child_named(recording.process.pid, "sh")
    wait_until(lambda: state(shell) == "T", "it has stopped")
    assert not recording.stdout
    os.kill(shell, signal.SIGCONT)
    assert recording.wait().stdout == "continued\n"


def test_ctrl_z_reaches_the_command_before_we_stop(tmp_path):
    script = """import signal, sys, time
signal.signal(signal.SIGTSTP, lambda *_: sys.exit(print("handled", flush=True)))
print("ready", flush=True)
time.sleep(1000)"""
    recording = Recording(tmp_path).start("/usr/bin/python3", "-Sc", script, process_group=0)
    wait_until(lambda: "ready" in recording.stdout, "it runs")
    os.killpg(recording.process.pid, signal.SIGTSTP)
    wait_until(lambda: "handled" in recording.stdout, "it has had the signal")
    wait_until(lambda: state(recording.process.pid) == "T", "the client has stopped")
    os.killpg(recording.process.pid, signal.SIGCONT)
    recording.wait()


def test_an_ignored_sigchld_is_passed_on_and_hangs_nothing(tmp_path):
    ignoring = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
    recording = Recording(tmp_path).run("grep", "SigIgn", "/proc/self/status", **ignoring)
    assert int(recording.stdout.split()[1], 16) >> (signal.SIGCHLD - 1) & 1


@pytest.mark.slow
def test_a_thousand_processes_that_are_held_at_once_all_run(tmp_path):
    """Their orders and answers are more than the socket holds."""
    script = """import os
gate, opener = os.pipe()
for i in range(1000):
    if not os.fork(): os.close(opener); os.read(gate, 1); os.execv("/bin/true", ["true"])
os.close(opener)
print(sum(os.wait()[1] == 0 for i in range(1000)))"""
    assert Recording(tmp_path).run("/usr/bin/python3", "-Sc", script).stdout == "1000\n"


def breakpoints(pid):
    """The bytes of a process's code that differ from its files."""
    count = 0
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if found := re.match(r"(\w+)-(\w+) r-xp (\w+) .* (/.*)", line):
                start, end, offset = (int(number, 16) for number in found.groups()[:3])
                stored = Path(found[4]).read_bytes()[offset:][: end - start]
                loaded = os.pread(memory.fileno(), len(stored), start)
                count += 0 if loaded == stored else sum(a != b for a, b in zip(loaded, stored))
    return count


@pytest.mark.parametrize(
    "victims", ["client", "daemon", pytest.param("both", marks=pytest.mark.in_guests)]
)
def test_killed_it_leaves_no_probe_and_the_target_runs_on(tmp_path, cgroup, victims):
    leaker = cgroup.start(LEAKER)
    wait_until(lambda: comm(leaker.pid) == "leaker", "it runs")
    events = f"alloc,uprobe:{LEAKER[0]}:leak"
    recording = Recording(tmp_path).attach("-e", events, "-d", "1h", "-p", str(leaker.pid))
    client = recording.process.pid
    (daemon,) = children(client)
    assert breakpoints(leaker.pid) > 5
    for pid in {"client": [client], "daemon": [daemon], "both": [daemon, client]}[victims]:
        os.kill(pid, signal.SIGKILL)
    recording.wait(1 if victims == "daemon" else -signal.SIGKILL)
    wait_until(lambda: not breakpoints(leaker.pid) and state(daemon) == "Z", "the probes are gone")
    wait_until(lambda: state(leaker.pid) == "S", "the target runs")
    if victims == "client":
        assert "leak" in recording.self_weights("leak")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_killed_while_it_holds_a_command_that_runs_on(tmp_path, cgroup, number):
    os.mkfifo(fifo := tmp_path / "go")
    script = f"read go <{fifo}; exec {LEAKER[0]} 0 1000"
    recording = Recording(tmp_path).start("-e", "alloc", *cgroup.command(["sh", "-c", script]))
    client = recording.process.pid
    with open(fifo, "w") as go:
        daemon, command = child_named(client, "lookback-record"), child_named(client, "sh")
        os.kill(daemon, signal.SIGSTOP)
        go.write("go\n")
    wait_until(lambda: comm(command) == "leaker" and state(command) == "t", "it is held")
    os.kill(client, number)
    os.kill(daemon, signal.SIGKILL if number == signal.SIGKILL else signal.SIGCONT)
    recording.wait(-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: state(command) == "S" and not breakpoints(command), "the command runs on")


# Its surroundings


def test_a_service_records_the_same_process_undisturbed(tmp_path):
    with Recorder(window="1s", frequency=HZ) as service:
        service.introduce([LEAKER[0], "3000", "0"])
        command = service.cgroup.command([LEAKER[0], "10000", "0"])
        before = service.folded("--comm", "leaker")
        recording = Recording(tmp_path).run("-e", "alloc", *command)
        after = service.folded("--comm", "leaker")
    stacks = {stack: value - before.get(stack, 0) for stack, value in after.items()}
    true_us = 1e6 * (recording.figure("user") + recording.figure("system"))
    assert weight(stacks) == pytest.approx(true_us, abs=sampling_error(true_us, 1e6 / HZ))
    assert whole_share(stacks) > 0.95


def test_the_store_is_all_that_it_leaves_and_belongs_to_the_user_of_sudo(tmp_path):
    environment = os.environ | {"SUDO_UID": "1234", "SUDO_GID": "4321"}
    recording = Recording(tmp_path).run("-e", "alloc", "true", env=environment)
    paths = [recording.store, *recording.store.rglob("*")]
    assert {(path.stat().st_uid, path.stat().st_gid) for path in paths} == {(1234, 4321)}
    assert not any(path.stat().st_mode & 0o007 for path in paths)
    assert {path.suffix or path.name for path in paths if path.is_file()} == {".zst", "kinds"}


def test_the_user_of_sudo_gets_the_store_of_a_killed_client_too(tmp_path, cgroup, monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1234")
    monkeypatch.setenv("SUDO_GID", "4321")
    recording = Recording(tmp_path).attach("-p", str(cgroup.start(SPINNER).pid))
    (daemon,) = children(recording.process.pid)
    recording.process.kill()
    recording.wait(-signal.SIGKILL)
    wait_until(lambda: state(daemon) == "Z", "the store is finished")
    assert {path.stat().st_uid for path in [recording.store, *recording.store.rglob("*")]} == {1234}


def test_a_folder_that_holds_anything_is_left_alone(tmp_path):
    recording = Recording(tmp_path)
    recording.store.mkdir()
    (recording.store / "notes").write_text("mine")
    assert "is not empty" in recording.run("echo", "ran", status=2).stderr and not recording.stdout
    assert [path.name for path in recording.store.iterdir()] == ["notes"]


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "needs a command after --"),
        (["-p", "1", "-a"], "choose one of"),
        (["-p", "4194303"], "there is no process 4194303"),
        (["-p", "nginx"], "not a list of numbers"),
        (["-u", "no-such-unit"], "no such unit is running"),
        (["--cgroup", "/tmp"], "not a directory of cgroup v2"),
        (["-C", "1-0", "true"], "not a list of CPUs"),
        (["-C", "8000", "true"], "last CPU is"),
        (["-F", "0", "true"], "from 1 to 10000"),
        (["-d", "5", "true"], "--duration"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(tmp_path, words, message):
    recording = Recording(tmp_path).run(*words, status=2)
    assert message in recording.stderr and not recording.store.exists()


def test_without_root_it_says_to_use_sudo(tmp_path):
    command = [
        f"/proc/self/fd/{(fd := os.open(LOOKBACK, os.O_RDONLY))}",
        "record",
        "-o",
        "x",
        "true",
    ]
    result = subprocess.run(command, user=65534, pass_fds=[fd], capture_output=True, text=True)
    os.close(fd)
    assert result.returncode == 3 and "sudo" in result.stderr


def test_a_terminal_shows_progress_and_takes_ctrl_c(tmp_path, cgroup):
    spinner = cgroup.start(SPINNER)
    script = """import os, pty, sys
pid, terminal = pty.fork()
if not pid: os.execve(sys.argv[1], sys.argv[1:], os.environ | {"TERM": "xterm"})
seen = b""
while b"[recording 1s" not in seen: seen += os.read(terminal, 999)
os.write(terminal, b"\\3")
while b"flame.html" not in seen: seen += os.read(terminal, 999)
sys.stdout.buffer.write(seen)
sys.exit(os.waitpid(pid, 0)[1])"""
    command = [LOOKBACK, "record", "-o", tmp_path / "store", "-p", str(spinner.pid)]
    shown = subprocess.check_output([sys.executable, "-c", script, *command], text=True)
    assert "Ctrl-C ends it]" in shown and shown.index("[recording") < shown.index("elapsed")
    assert weight(Recording(tmp_path).folded(), "^callers;")

"""The whole host, with its memory, CPUs and sysctls tampered with. Only for a guest."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from paths import PROGRAMS
from recorder import Recorder, wait_until
from weights import user_frames, weight

pytestmark = pytest.mark.in_guests

assert os.environ.get("LOOKBACK_GUEST") and os.environ.get("LOOKBACK_WHOLE_HOST")

SPIN = "import os, time\nwhile time.process_time() < 3: os.stat('/')\nprint(time.process_time())"
NAP = """import time
start = time.monotonic()
for _ in range(10): time.sleep(0.5)
print(time.monotonic() - start)"""
# Leaves so little that every allocation wakes kswapd, then overshoots and is killed.
HOG = """import re, time
def free_kib(): return int(re.search(r"MemAvailable: *(\\d+)", open("/proc/meminfo").read())[1])
open("/proc/self/oom_score_adj", "w").write("1000")
held, end = [], time.monotonic() + 25
while time.monotonic() < end:
    held.append(b"x" * (1 << 20)) if free_kib() > 4096 else time.sleep(0.1)
while True: held.append(b"x" * (1 << 20))"""
# Now and then the kernel picks a second victim before the first has freed its memory. Without this
# one, that would be pytest.
NEXT_VICTIM = """import signal
open("/proc/self/oom_score_adj", "w").write("900")
held = b"x" * (32 << 20)
print(flush=True)
signal.pause()"""
HASH = """import socket, time
algorithm = socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET)
algorithm.bind(("hash", "wp512"))
hasher = algorithm.accept()[0]
end = 3 + 5 * time.process_time()  # far longer than the interpreter took to start
while time.process_time() < end: hasher.send(bytes(1 << 16))
print(time.process_time())"""
# A socket filter that counts down from 2,000 and drops the packet.
FILTER = """import ctypes, os, socket, struct, time
steps = [(0xB7, 0, 0, 2000), (0x17, 0, 0, 1), (0x55, 0, -2, 0), (0x95, 0, 0, 0)]
code = ctypes.create_string_buffer(b"".join(struct.pack("BBhi", *step) for step in steps))
licence = ctypes.create_string_buffer(b"MIT")
load = struct.pack("IIQQ24x16s", 1, 4, *map(ctypes.addressof, (code, licence)), b"countdown")
sender, receiver = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
receiver.setsockopt(socket.SOL_SOCKET, 50, ctypes.CDLL(None).syscall(321, 5, load, len(load)))
receiver.bind(("127.0.0.1", 0))
sender.connect(receiver.getsockname())
end = time.process_time() + 3
while time.process_time() < end:
    for _ in range(100): sender.send(b"x")
time.sleep(7)  # it stays loaded until its samples have been named
print(time.process_time())"""
# With pauses, since a flood would be left to ksoftirqd.
TRICKLE = """import socket, time
sender, receiver = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
receiver.bind(("127.0.0.1", 0))
for number in range(10000):
    sender.sendto(b"x", receiver.getsockname())
    if number % 10 == 0: time.sleep(0.002)"""
# New tasks, switches, and page cache to reclaim.
CHURN = "while :; do cat /usr/lib/x86_64-linux-gnu/lib[a-c]*.so.* | wc -c; sh -c : & sh -c :; done"


def python(recorder, name, script, *prefix):
    """Run a script as a process of that name, outside the recorder's cgroup."""
    (recorder.folder / name).symlink_to(sys.executable)
    return float(subprocess.check_output([*prefix, recorder.folder / name, "-c", script]))


def weight_s(stacks, pattern=""):
    return weight(stacks, pattern) / 1e6


def assert_spinner_recorded(recorder, name, *prefix):
    spent = python(recorder, name, SPIN, *prefix)
    stacks = recorder.folded("--comm", name)
    # An emulated CPU misses timer ticks whenever the host runs something else.
    assert 0.5 * spent < weight_s(stacks) < 1.15 * spent
    assert weight_s(stacks, ";_start;.*;Py_BytesMain;") > 0.5 * weight_s(stacks), stacks
    return stacks


def assert_napper_recorded(recorder, name):
    elapsed = python(recorder, name, NAP)
    stacks = recorder.folded("--comm", name, "--kind", "offcpu")
    asleep = weight_s(stacks, r";_start;.*nanosleep.*;schedule_\[k\].*\[wait:sleep\]$")
    assert 0.98 * 5 < asleep < 1.02 * elapsed, stacks


def vmstat(name):
    return int(re.search(rf"^{name} (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)[1])


def set_online(cpu, online):
    Path(f"/sys/devices/system/cpu/cpu{cpu}/online").write_text(str(int(online)))


def test_hidden_kernel_addresses_cost_no_names():
    """It comes first, since two daemons at once would slow the emulator."""
    restrict = Path("/proc/sys/kernel/kptr_restrict")
    restrict.write_text("2")
    try:
        with Recorder(window="2s") as recorder:
            python(recorder, "first", NAP)
            recorder.settle()
            stacks = assert_spinner_recorded(recorder, "hidden")
            assert weight_s(stacks, r";do_syscall_64_\[k\];") > 0
            assert "warning" not in recorder.log
    finally:
        restrict.write_text("0")


@pytest.fixture(scope="module")
def recorder():
    set_online(1, False)
    with Recorder(window="2s") as started:
        set_online(1, True)
        # Let it see the interpreter, and the CPU.
        python(started, "first", NAP)
        started.settle()
        yield started


def test_a_cpu_that_was_offline_at_the_start_is_sampled(recorder):
    assert_spinner_recorded(recorder, "late", "taskset", "-c", "1")


def test_the_whole_host_is_recorded_on_cpu(recorder):
    stacks = assert_spinner_recorded(recorder, "spinner")
    assert weight_s(stacks, r";Py_BytesMain;.*;do_syscall_64_\[k\];") > 0


def test_the_whole_host_is_recorded_off_cpu(recorder):
    assert_napper_recorded(recorder, "napper")
    assert weight_s(recorder.folded("--kind", "offcpu", "--pid", "2"), r"^kthreadd;.*schedule") > 5
    assert not recorder.folded("--kind", "offcpu", "--comm", "swapper*")


def test_an_idle_cpus_interrupts_are_kept_and_its_idle_loop_is_not(recorder):
    # Packets that CPU 0 sends are received on CPU 1, which has nothing else to do.
    steering = Path("/sys/class/net/lo/queues/rx-0/rps_cpus")
    steering.write_text("2")

    def received():
        subprocess.run(["taskset", "-c", "0", sys.executable, "-c", TRICKLE], check=True)
        stacks = recorder.folded("--comm", "swapper*")
        return weight(stacks, r";net_rx_action_.*;__udp4_lib_rcv_\[k\]")

    wait_until(received, "the idle task is seen to receive")
    steering.write_text("0")
    idle = recorder.folded("--comm", "swapper*")
    assert not weight_s(idle, r"_(idle|halt)_\[k\]$"), idle


def test_a_32_bit_process_is_counted_and_marked(recorder):
    process = subprocess.Popen([PROGRAMS / "narrow"])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    spent = usage.ru_utime + usage.ru_stime
    running = recorder.folded("--comm", "narrow")
    assert 0.5 * spent < weight_s(running, r"^narrow;\[truncated\];") < 1.15 * spent + 0.05, running
    waiting = recorder.folded("--comm", "narrow", "--kind", "offcpu", "--by", "syscall")
    assert weight_s(waiting, r";\[truncated\];.*\[wait:sleep\]$") > 0.98 * 2, waiting
    assert not weight_s(waiting, r"\bsync\b"), waiting
    # Only the instruction pointer is trusted.
    assert max(len(user_frames(stack)) for stack in running) == len(["[truncated]", "leaf"])
    assert recorder.status()["stacks"]["32_bit"]


@pytest.mark.parametrize("absence_s", [0, 3])
def test_a_cpu_that_leaves_and_returns_is_sampled_again(recorder, absence_s):
    set_online(1, False)
    time.sleep(absence_s)
    set_online(1, True)
    time.sleep(3)
    assert_spinner_recorded(recorder, f"back{absence_s}", "taskset", "-c", "1")


def test_a_module_that_loads_later_is_named(recorder):
    assert "wp512" not in Path("/proc/modules").read_text()
    subprocess.run(["modprobe", "-a", "algif_hash", "wp512"], check=True)
    python(recorder, "hasher", HASH)
    stacks = recorder.folded("--comm", "hasher")
    assert weight_s(stacks, r";wp512_process_buffer_\[k\]") > 0.3 * weight_s(stacks), stacks
    assert re.search(r"\bwp512\b", recorder.query("report", "--comm", "hasher", "--limit", "3"))


def test_a_bpf_program_that_loads_later_is_named(recorder):
    python(recorder, "filtered", FILTER)
    stacks = recorder.folded("--comm", "filtered")
    assert weight_s(stacks, r";sk_filter_trim_cap_\[k\];bpf_prog_\w+_countdown_\[k\]") > 0, stacks
    assert not weight_s(stacks, r"\[unknown\]_\[k\]"), stacks


def test_recording_goes_on_while_memory_is_short(recorder):
    Path(f"/proc/{recorder.pid}/oom_score_adj").write_text("-1000")
    scanned, killed = vmstat("pgscan_kswapd"), vmstat("oom_kill")
    spare = recorder.cgroup.start([sys.executable, "-c", NEXT_VICTIM], stdout=subprocess.PIPE)
    spare.stdout.readline()
    churn = recorder.cgroup.start(["sh", "-c", CHURN], stdout=subprocess.DEVNULL)
    hog = recorder.cgroup.start([sys.executable, "-c", HOG])
    began = time.monotonic()
    hog.wait()
    elapsed = time.monotonic() - began
    churn.kill()
    spare.kill()
    assert vmstat("pgscan_kswapd") > scanned and vmstat("oom_kill") > killed

    assert weight_s(recorder.folded("--comm", "kswapd0"), r";balance_pgdat_\[k\]") > 0
    assert weight_s(recorder.folded("--pid", str(hog.pid))) > 0
    assert 0.5 * elapsed < weight_s(recorder.folded("--pid", str(hog.pid), "--kind", "wall"))
    assert not recorder.status()["store"]["gaps"]
    assert_spinner_recorded(recorder, "survivor")
    assert_napper_recorded(recorder, "rested")

"""The package under systemd, on a system that has nothing of the checkout.

The tests share one installation and run in order, as its life would go.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

ALL_TIME = "--since @1 --until @3000000000"
SPIN = "import os, time\nwhile time.process_time() < {}: os.stat('/')\nprint(time.process_time())"
SPIN_FOR_EVER = "import os\nwhile True: os.stat('/')"
WHOLE = ";_start;__libc_start_main;.*;Py_BytesMain;"
CAP_SYS_ADMIN = 21
OTHER_CAPABILITIES = sum(1 << bit for bit in (2, 19, 38, 39, 40))


def sh(command):
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout.strip()


def until(command):
    deadline = time.monotonic() + 180
    while subprocess.run(command, shell=True, capture_output=True).returncode:
        assert time.monotonic() < deadline, f"gave up on: {command}"
        time.sleep(1)


def service(name):
    return sh(f"systemctl show --value -p {name} lookbackd")


def capabilities(kind):
    status = Path(f"/proc/{service('MainPID')}/status").read_text()
    return int(re.search(rf"Cap{kind}:\s*(\w+)", status)[1], 16)


def folded(selection):
    lines = sh(f"lookback folded {ALL_TIME} {selection}").splitlines()
    return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}


def seconds(selection):
    return sum(folded(selection).values()) / 1e6


def spin(name, length=2, prefix=""):
    """Burn CPU under that name, and return how much."""
    os.symlink("/usr/bin/python3", f"/tmp/{name}")
    return float(sh(f'{prefix} /tmp/{name} -c "{SPIN.format(length)}"'))


@contextmanager
def running(unit, command):
    sh(f"systemd-run -u {unit} {command}")
    try:
        yield
    finally:
        sh(f"systemctl stop {unit}")


def assert_recorded(name, spent):
    # An emulated CPU misses timer ticks whenever the host runs something else.
    assert 0.5 * spent < seconds(f"--comm {name}") < 1.15 * spent


def weight(stacks, pattern=""):
    return sum(n for stack, n in stacks.items() if re.search(pattern, stack))


def until_stack(selection, pattern):
    until(f"lookback folded {ALL_TIME} {selection} | grep -q '{pattern}'")


def await_window_end():
    """Before answers are compared: an open window is rounded anew for each query."""
    now_ns = time.time_ns()
    deadline = time.monotonic() + 180
    while json.loads(sh("lookback status --json"))["store"]["end_ns"] <= now_ns:
        assert time.monotonic() < deadline, "the window never ended"
        time.sleep(1)


def assert_whole_once_indexed(selection):
    """For a new program that goes on spinning. How long an emulator takes to index it varies."""
    until_stack(selection, f"{WHOLE}.*;do_syscall_64_")
    before = after = folded(selection)
    while weight(after) < weight(before) + 3e6:
        time.sleep(1)
        after = folded(selection)
    whole = weight(after, WHOLE) - weight(before, WHOLE)
    assert whole > 0.9 * (weight(after) - weight(before)), (before, after)


@pytest.fixture(autouse=True)
def journal(request):
    """pytest shows this beside a failure."""
    failed = request.session.testsfailed
    yield
    if request.session.testsfailed > failed:
        print(sh("journalctl --no-pager -n 25 -o cat -u lookbackd"))


@pytest.fixture(scope="module")
def history():
    """Stacks that are on disk, for the tests that must not harm them."""
    assert_recorded("early", spin("early"))
    await_window_end()
    return folded("--comm early")


def test_installing_starts_the_service_with_debians_sysctls():
    assert sh("sysctl -n kernel.perf_event_paranoid") == "3"
    sh("dpkg -i /guest/lookback_*.deb")
    assert service("ActiveState") == "active"
    assert sh("systemctl is-enabled lookbackd") == "enabled"
    assert sh(f"ps -o user= {service('MainPID')}") == "lookback"
    assert json.loads(sh("lookback status --json"))["recording"]
    assert capabilities("Prm") == OTHER_CAPABILITIES | 1 << CAP_SYS_ADMIN
    assert capabilities("Amb") == capabilities("Inh") == 0
    assert set(re.findall(r"^\S+", sh("lookbackd --check"), re.MULTILINE)) <= {"ok", "note"}
    assert not sh("journalctl -q -p warning -u lookbackd")
    assert not re.search("warning|cannot", sh("journalctl -o cat -u lookbackd"))


def test_a_bad_setting_stops_the_service_and_is_named():
    sh("echo 'window = 2' >>/etc/lookback.conf; ! systemctl restart lookbackd")
    assert service("ExecMainStatus") == "2"
    assert re.search(r'lookback.conf:\d+: window "2"', sh("journalctl --sync; journalctl -o cat"))
    sh("sed -i 's/^window = 2$/&s/' /etc/lookback.conf; systemctl restart lookbackd")


def test_a_deleted_state_directory_is_made_again():
    until("rm -r /var/lib/lookback")
    until("ls /var/lib/lookback/profiles/cpu/*.zst && lookback status")
    assert "so that systemd makes it again" in sh("journalctl --sync; journalctl -o cat")
    sh("systemctl restart lookbackd")  # which sets the count of restarts back


def test_another_users_program_in_a_home_directory_is_named():
    sh("useradd -m alice; chmod 700 /home/alice; install -o alice /usr/bin/python3 /home/alice/job")
    selection = "--comm job --user alice --unit batch.service"
    with running("batch", f'--uid alice /home/alice/job -c "{SPIN_FOR_EVER}"'):
        assert_whole_once_indexed(selection)
    await_window_end()
    assert folded(selection) == folded("--comm job")


def test_indexers_share_one_cpu_so_that_the_quota_lasts_for_the_event_loop():
    pid = service("MainPID")
    for n in range(4):
        shutil.copy("/usr/bin/python3", f"/tmp/fresh{n}")
    jobs = [subprocess.Popen([f"/tmp/fresh{n}", "-c", SPIN_FOR_EVER]) for n in range(4)]
    indexers = []
    deadline = time.monotonic() + 180
    try:
        while len(indexers) < 2:
            assert time.monotonic() < deadline, "no two indexers were seen at once"
            indexers = []
            for other in Path("/sys/fs/cgroup/system.slice/lookbackd.service/cgroup.procs").open():
                with suppress(OSError):
                    if Path(f"/proc/{int(other)}/comm").read_text().startswith("lookback-index"):
                        niceness = os.getpriority(os.PRIO_PROCESS, int(other))
                        indexers.append((*os.sched_getaffinity(int(other)), niceness))
    finally:
        for job in jobs:
            job.kill()
            job.wait()
    assert set(indexers) in ({(0, 19)}, {(1, 19)})
    assert os.sched_getaffinity(int(pid)) == {0, 1}


def test_a_program_in_its_own_mount_and_pid_namespaces_is_named():
    Path("/tmp/boxed.sh").write_text(
        "mount -t tmpfs tmpfs /mnt; cp /usr/bin/python3 /mnt/boxed\n"
        f'exec setpriv --reuid nobody /mnt/boxed -c "{SPIN_FOR_EVER}"'
    )
    # The first process of a PID namespace is deaf to SIGTERM.
    with running("box", "-p KillSignal=KILL unshare --mount --pid --fork sh /tmp/boxed.sh"):
        assert_whole_once_indexed("--comm boxed --unit box.service")
        assert not Path("/mnt/boxed").exists()


def test_another_users_sleeper_has_its_user_stack():
    sh("systemd-run -u nap --uid alice /home/alice/job -c 'import time; time.sleep(999)'")
    selection = "--kind offcpu --unit nap.service --reason sleep"
    until_stack(selection, f"{WHOLE}.*;clock_nanosleep;")
    stacks = folded(selection)
    assert re.search(WHOLE, max(stacks, key=stacks.get)), stacks


@pytest.mark.parametrize("source", ["", "--dir /var/lib/lookback"])
def test_only_the_group_can_read(source):
    sh("id member || useradd -G lookback member")
    assert sh(f"runuser -u member -- lookback folded --comm job {source}")
    refused = subprocess.run(
        f"runuser -u alice -- lookback folded {source}", shell=True, capture_output=True, text=True
    )
    assert refused.returncode == 3 and not refused.stdout
    assert "lookback" in refused.stderr and "group" in refused.stderr
    assert not sh("find /var/lib/lookback /run/lookback -perm /o=rwx")


@pytest.fixture
def profile_server():
    """Takes whatever is posted on loopback, and keeps its headers and body in `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.requests.append((self.headers, body))
            self.send_response(200)
            self.send_header("Content-Type", "application/proto")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        print(sh("systemctl stop lookback-push; journalctl -n 25 -o cat -u lookback-push"))
        server.shutdown()


def test_push_runs_unprivileged_with_its_credential_and_resumes(profile_server):
    assert sh("systemctl show --value -p ActiveState lookback-push") == "inactive"
    url = f"http://127.0.0.1:{profile_server.server_port}"
    options = f"--url {url} --tenant shop --unit batch,first,second --kind cpu --interval 1s"
    Path("/etc/default/lookback-push").write_text(f'OPTIONS="{options}"\n')
    sh("echo s3cret | install -D -m 600 /dev/stdin /etc/credstore/lookback-push.token")

    def services():
        bodies = [body for _, body in profile_server.requests]
        return [re.search(rb"(batch|first|second)\.service", body)[1].decode() for body in bodies]

    def push_past(unit):
        """Windows go in order, so once the new unit has come, so has everything before it."""
        sh(f'systemd-run --wait -u {unit} /usr/bin/python3 -c "{SPIN.format(1)}"')
        sh("systemctl start lookback-push")
        deadline = time.monotonic() + 180
        while unit not in services():
            assert time.monotonic() < deadline, f"{unit} never came"
            time.sleep(1)

    push_past("first")
    pid = sh("systemctl show --value -p MainPID lookback-push")
    status = Path(f"/proc/{pid}/status").read_text()
    assert int(re.search(r"Uid:\s*(\d+)", status)[1]) not in (0, int(sh("id -u lookback")))
    assert re.search(r"CapPrm:\s*0+\n", status)
    assert "s3cret" not in sh("ps -eo args")
    assert json.loads(sh("cat /var/lib/lookback-push/cursor.json"))["windows_sent"]
    sh("systemctl stop lookback-push")
    assert sh("systemctl show --value -p Result lookback-push") == "success"
    earlier = len(services())

    push_past("second")
    assert "batch" in services()[:earlier] and "batch" not in services()[earlier:]
    for headers, _ in profile_server.requests:
        assert (headers["Authorization"], headers["X-Scope-OrgID"]) == ("Bearer s3cret", "shop")
    assert "s3cret" not in sh("journalctl --sync; journalctl -o cat")


def test_a_killed_daemon_is_restarted_with_its_history(history):
    os.kill(int(service("MainPID")), signal.SIGKILL)
    until("lookback status")
    assert service("NRestarts") == "1"
    assert folded("--comm early") == history
    assert json.loads(sh("lookback status --json"))["store"]["gaps"]


def test_a_daemon_stopped_for_a_minute_loses_nothing_and_feeds_the_watchdog(history):
    pid, fed = service("MainPID"), int(service("WatchdogTimestampMonotonic"))
    os.kill(int(pid), signal.SIGSTOP)
    spent = spin("unwatched")
    # systemd asks to hear from it halfway through WatchdogSec.
    time.sleep(60)
    os.kill(int(pid), signal.SIGCONT)
    until("lookback status")
    assert_recorded("unwatched", spent)
    assert folded("--comm early") == history
    until(f"[ $(systemctl show --value -p WatchdogTimestampMonotonic lookbackd) -gt {fed} ]")
    assert service("MainPID") == pid


def test_every_cpu_records_after_a_suspend(history):
    sh("rtcwake -m mem -s 8")
    time.sleep(5)
    for cpu in 0, 1:
        assert_recorded(f"awake{cpu}", spin(f"awake{cpu}", prefix=f"taskset -c {cpu}"))
    assert folded("--comm early") == history


@pytest.mark.parametrize("step", [-20, -3600, 400 * 86400])
def test_a_step_of_the_clock_overwrites_and_expires_nothing(history, step):
    name = f"step{step}"
    time.clock_settime(time.CLOCK_REALTIME, time.time() + step)
    try:
        spent = spin(name, 3)
        time.sleep(3)
        recent = sh(f"lookback folded --last 1m --comm {name}")
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.time() - step)
    time.sleep(3)
    assert recent
    assert_recorded(name, spent)
    assert folded("--comm early") == history
    # Waits are not stretched by the step: none is longer than the guest has run.
    assert seconds("--kind offcpu --unit nap.service") < time.monotonic()


def test_a_hung_daemon_is_replaced_by_the_watchdog(history):
    override = Path("/run/systemd/system/lookbackd.service.d/impatient.conf")
    override.parent.mkdir()
    override.write_text("[Service]\nWatchdogSec=15s\n")
    sh("systemctl daemon-reload; systemctl restart lookbackd")
    override.unlink()
    pid = service("MainPID")
    os.kill(int(pid), signal.SIGSTOP)
    until(f"! kill -0 {pid}")
    sh("systemctl daemon-reload")
    until("lookback status")
    assert "Watchdog timeout" in sh("journalctl -o cat -u lookbackd")
    assert folded("--comm early") == history


def test_sys_admin_is_dropped_where_the_sysctl_allows(history):
    sh("sysctl kernel.perf_event_paranoid=2; systemctl restart lookbackd")
    assert capabilities("Prm") == OTHER_CAPABILITIES
    sh("chcpu -d 1; sleep 3; chcpu -e 1; sleep 5")
    assert_recorded("modest", spin("modest", 4, prefix="taskset -c 1 runuser -u alice --"))
    stacks = folded("--comm modest")
    assert weight(stacks, WHOLE) > 0.5 * weight(stacks), stacks
    assert weight(stacks, rf"{WHOLE}.*;do_syscall_64_\[k\];")


def test_upgrading_keeps_the_history_and_the_settings(history):
    sh("dpkg-deb -R /guest/lookback_*.deb /tmp/next")
    sh("sed -i 's/^Version: .*/&+next/' /tmp/next/DEBIAN/control")
    sh("dpkg-deb -Znone -b /tmp/next /tmp/next.deb")
    pid = service("MainPID")
    spent = spin("latest", 1)
    sh("dpkg -i /tmp/next.deb")
    assert service("ActiveState") == "active" and service("MainPID") != pid
    assert "window = 2s" in Path("/etc/lookback.conf").read_text()
    assert folded("--comm early") == history
    assert_recorded("latest", spent)


def test_only_a_purge_deletes_the_history(history):
    shutil.copy("/usr/bin/lookback", "/usr/local/bin")
    sh("dpkg --remove lookback; ! pgrep -x lookbackd")
    os.environ["PATH"] += ":/usr/local/bin"
    assert folded("--dir /var/lib/lookback --comm early") == history
    sh("dpkg --purge lookback")
    assert not Path("/var/lib/lookback").exists()

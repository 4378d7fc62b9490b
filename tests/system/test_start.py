"""lookbackd --check, and starting on a host that lacks something."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from measure import table
from paths import LOOKBACKD
from recorder import Recorder

VERIFIER_LIMIT = 1_000_000
CAP_SYS_MODULE, CAP_SYS_ADMIN, CAP_BPF = 16, 21, 39


@pytest.fixture
def unstarted():
    with contextlib.closing(Recorder()) as recorder:
        yield recorder


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def without(capability):
    return ["setpriv", f"--bounding-set=-{capability}", f"--inh-caps=-{capability}"]


def test_check_passes_and_changes_nothing(unstarted):
    result = run(*unstarted.command, "--check")
    assert result.returncode == 0, result.stdout
    for subject in "kernel", "BTF", "capabilities", "sysctls", "settings", "store", "socket":
        assert re.search(rf"^(ok|note|warning) +{subject} ", result.stdout, re.MULTILINE)
    assert re.search(r"^ok +programs ", result.stdout, re.MULTILINE)
    assert not any(unstarted.folder.iterdir())


HIDE_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf; exec "$@"', "-"]


@pytest.mark.parametrize(
    "wrapper, flags, cause, remedy",
    [
        (HIDE_BTF, [], "no BTF", "CONFIG_DEBUG_INFO_BTF"),
        (without("bpf"), [], "CAP_BPF is needed", "run as root"),
        (without("perfmon"), [], "CAP_PERFMON is needed", "run as root"),
        (["unshare", "--pid", "--fork"], [], "pid namespace", "--pid=host"),
        (["unshare", "--map-root-user"], [], "user namespace", "--userns=host"),
        ([], ["--cgroup=/usr"], "/usr is not a cgroup v2 directory", "findmnt"),
        ([], ["--cgroup=/nonexistent"], "cannot open the cgroup /nonexistent", "findmnt"),
        ([], ["--state-dir=/dev/null/state"], "cannot write to /dev/null/state", "--state-dir"),
        ([], ["--socket=/run/" + "s" * 110], "longer than 107 bytes", "shorter --socket"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_host_that_cannot_record_is_refused_with_the_remedy(
    unstarted, wrapper, flags, cause, remedy
):
    command = [*wrapper, *unstarted.command, *flags]
    checked, started = run(*command, "--check"), run(*command)
    assert checked.returncode == started.returncode == 1
    assert re.search(f"FAILED .*{cause}.*\n +remedy: .*{remedy}", checked.stdout)
    assert re.search(f"{cause}.*{remedy}", started.stderr)
    assert not any(unstarted.folder.iterdir())


def patched_copy(source, target, old, new):
    content = source.read_bytes()
    assert old in content and len(old) == len(new)
    target.write_bytes(content.replace(old, new))
    target.chmod(0o755)
    return target


def with_another_licence(folder):
    return [patched_copy(LOOKBACKD, folder / "lookbackd", b"Dual MIT/GPL\0", b"Proprietary!\0")]


def on_a_kernel_that_renamed_a_field(folder):
    real = Path("/sys/kernel/btf/vmlinux")
    btf = patched_copy(real, folder / "btf", b"\0self_exec_id\0", b"\0self_exec_no\0")
    script = f'mount --bind {btf} {real} && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "-", LOOKBACKD]


@pytest.mark.parametrize(
    "program, fault",
    [(with_another_licence, "GPL"), (on_a_kernel_that_renamed_a_field, "self_exec_id")],
)
def test_the_verifiers_refusal_is_one_line_with_the_log_on_request(
    unstarted, tmp_path, program, fault
):
    unstarted.program = program(tmp_path)
    cause = rf"the kernel's verifier refused the program lb_\w+: .*{fault}.*"
    checked, started = run(*unstarted.command, "--check"), run(*unstarted.command)
    assert checked.returncode == started.returncode == 1
    assert re.search(f"FAILED +programs +{cause}\n +remedy: .*LOOKBACK_DEBUG=1", checked.stdout)
    assert not checked.stderr
    assert re.fullmatch(f"lookbackd: {cause}LOOKBACK_DEBUG=1.*\n", started.stderr)

    detailed = run("env", "LOOKBACK_DEBUG=1", *unstarted.command, "--check")
    assert re.search(r"^processed \d+ insns", detailed.stderr, re.MULTILINE)


def test_a_file_in_the_sockets_place_is_left_alone(unstarted):
    unstarted.socket.write_text("precious")
    result = run(*unstarted.command)
    assert result.returncode == 1 and "is not a socket" in result.stderr
    assert unstarted.socket.read_text() == "precious"


def test_bad_usage_exits_with_2():
    result = run(LOOKBACKD, "--config", os.devnull, "--check", "--window", "10")
    assert result.returncode == 2 and '--window "10"' in result.stderr


def test_it_starts_with_more_descriptors_than_the_soft_limit_allows(unstarted):
    """As on hundreds of CPUs with the usual limit of 1024."""
    unstarted.program = ["prlimit", "--nofile=16:", LOOKBACKD]
    assert run(*unstarted.command, "--check").returncode == 0
    unstarted.start()
    assert unstarted.status()["cpus"] == os.cpu_count()


@pytest.mark.in_guests
def test_every_thread_gives_up_the_capabilities_it_does_not_need(recorder):
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    for task in Path(f"/proc/{recorder.pid}/task").iterdir():
        status = (task / "status").read_text()
        permitted = int(re.search(r"CapPrm:\s*(\w+)", status)[1], 16)
        assert permitted >> CAP_BPF & 1 and not permitted >> CAP_SYS_MODULE & 1
        assert permitted >> CAP_SYS_ADMIN & 1 == (paranoid > 2)
        assert "NoNewPrivs:\t1" in status


@pytest.mark.unsanitized
def test_the_memory_that_loading_took_is_given_back():
    with Recorder() as recorder:
        status = Path(f"/proc/{recorder.pid}/status").read_text()
    # The loader reads the kernel's types, which alone are larger.
    kernel_types = Path("/sys/kernel/btf/vmlinux").stat().st_size
    assert 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1]) < kernel_types


@pytest.mark.figures
@pytest.mark.unsanitized
@pytest.mark.in_guests
def test_every_program_is_under_half_the_verifiers_limit(recorder):
    counts = {}
    for info in Path(f"/proc/{recorder.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if found := re.search(
                r"prog_id:\t(\d+).*verified_insns:\t(\d+)", info.read_text(), re.S
            ):
                listing = run("bpftool", "prog", "show", "id", found[1]).stdout
                counts[re.search(r" name (\S+)", listing)[1]] = int(found[2])
    table("Verifier", ["program", "instructions"], sorted(counts.items()))
    assert len(counts) >= 4
    assert max(counts.values()) <= VERIFIER_LIMIT / 2

"""Runs a command as root in a QEMU guest with one of Debian's kernels, without KVM or a network.

The guest sees this machine's files, so the same programs and tests run there. What it writes
is thrown away. $TMPDIR is on ext4.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Iterable

from archive import unpacked
from paths import INDEXER, LOOKBACK, LOOKBACKD
from vm.kernels import KERNELS, Kernel, kernel_fetch

HERE = Path(__file__).parent
PYTHON_PACKAGES = Path("/usr/lib/python3/dist-packages")
MODULES = ["virtio_pci", "virtio_blk", "9pnet_virtio", "9p", "overlay", "ext4"]
PASSED_VARIABLES = re.compile(r"LOOKBACK_\w+|PYTHON\w+|CI")
PYTEST = (
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q --tb=short --durations=5"
    " -p no:cacheprovider"
)
STATUS_LINE = re.compile(r"(.*)guest-exit-status=(\d+)\n")
# A soft lock-up is left out: under emulation it means that the host was busy.
KERNEL_FAULT = re.compile(r"BUG: (?!soft lockup)|WARNING: CPU|Oops|Kernel panic")
# The kernel patches its code through a breakpoint whenever a hook is attached or detached. With a
# thread for each CPU, QEMU (7.2 and 10.0 alike) can keep a stale copy of that breakpoint, and the
# guest hangs or oopses.
ACCELERATOR = "tcg,thread=single"
# Debian 12's own QEMU, 7.2, can leave an earlier instruction's operand in the flags after a
# cmpxchg16b, and an interrupt just then is a double fault. Nor can the processor go without that
# instruction, since newer kernels then allocate nothing for BPF programs.
EMULATOR = ("qemu-backports", ["qemu-system-x86", "qemu-system-data"], "bookworm-backports")


@dataclass
class Outcome:
    status: int | None  # None if the guest died or ran out of time
    output: str  # stdout and stderr
    console: str

    @property
    def problem(self) -> str | None:
        """What went wrong with the guest itself, as against the command."""
        if fault := KERNEL_FAULT.search(self.console):
            return f"the guest's kernel reported a fault:\n{self.console[fault.start():][:8000]}"
        if self.status is None:
            return f"the guest did not finish; its console ends:\n{self.console[-4000:]}"
        return None

    def check(self) -> str:
        """The output of a command that must have succeeded."""
        details = self.problem or f"its console ends:\n{self.console[-1000:]}"
        assert self.status == 0 and not self.problem, f"{self.output}\n{details}"
        return self.output


def initramfs_write(work: Path, kernel: Kernel, script: str, files: Iterable[Path]) -> Path:
    tree = work / "initramfs"
    for folder in "bin", "modules", "guest":
        (tree / folder).mkdir(parents=True)
    shutil.copy("/bin/busybox", tree / "bin")
    shutil.copy(HERE / "init.sh", tree / "init")
    for number, module in enumerate(kernel.modules(MODULES)):
        (tree / f"modules/{number:02}.ko").write_bytes(module)
    for file in HERE / "job.sh", HERE / "job.service", *files:
        shutil.copy(file, tree / "guest")
    (tree / "guest/command.sh").write_text(script)
    (tree / "guest/modules-path").write_text(f"{kernel.folder}/lib/modules/{kernel.release}")
    subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=tree, check=True)
    return work / "initrd"


def busiest_files() -> set[Path]:
    """What nearly every test opens, with the links on the way. Over 9p, each opening and each link
    that is followed costs a request to the host, whatever is cached."""
    programs = [Path("/usr/bin/python3"), Path("/usr/bin/sh"), LOOKBACK, LOOKBACKD, INDEXER]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    files = {Path("/lib"), Path("/lib64"), Path("/bin"), Path("/etc/ld.so.cache")}
    for path in *programs[:2], *map(Path, re.findall(r"(/\S+) \(0x", listing)):
        files |= {path.parent.resolve() / path.name, path.resolve()}
    return files | {*Path("/usr/lib").glob("python3.*"), *PYTHON_PACKAGES.glob("*pytest*")}


def host_root_options(work: Path) -> list[str]:
    (upper := work / "tree/upper").mkdir(parents=True)
    subprocess.run(["cp", "-a", "--parents", *busiest_files(), upper], cwd="/", check=True)
    mkfs: list[str | Path] = ["mkfs.ext4", "-q", "-d", upper.parent, work / "disk", "4G"]
    subprocess.run(mkfs, check=True, stdout=subprocess.DEVNULL)
    return [
        *("-drive", f"file={work}/disk,format=raw,if=virtio,cache=unsafe"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
    ]


def script_preamble(in_checkout: bool) -> str:
    lines = ["export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 LOOKBACK_GUEST=1"]
    if in_checkout:
        passed = filter(PASSED_VARIABLES.fullmatch, os.environ)
        lines += [f"export {name}={shlex.quote(os.environ[name])}" for name in passed]
        lines.append(f"cd {shlex.quote(os.getcwd())}")
    return "\n".join(lines) + "\n"


def output_collect(serial: IO[bytes], echo: bool) -> tuple[int | None, str]:
    output = ""
    for raw in serial:
        line = raw.decode(errors="replace")
        last = STATUS_LINE.fullmatch(line)
        text = last[1] if last else line
        output += text
        if echo:
            print(text, end="", flush=True)
        if last:
            return int(last[2]), output
    return None, output


def guest_run(
    version: str,
    script: str,
    *,
    memory_mib: int = 2048,
    cpus: int = 2,
    offline_cpus: int = 0,
    possible_cpus: int = 0,
    timeout: float = 900,
    system: Path | None = None,
    files: Iterable[Path] = (),
    echo: bool = False,
) -> Outcome:
    """Run a bash script in the current folder. `files` are copied into /guest.

    `offline_cpus` more CPUs can be brought online. Sockets are left empty up to `possible_cpus`.

    With `system`, a disk image, the guest boots its systemd and sees nothing of this machine.
    """
    kernel, emulator = kernel_fetch(version), unpacked(*EMULATOR)
    with tempfile.TemporaryDirectory(prefix="lookback-guest-") as folder:
        work = Path(folder)
        initrd = initramfs_write(work, kernel, script_preamble(not system) + script, files)
        # Without tsc=reliable a busy host makes the guest fall back on a far slower clock.
        arguments = "console=ttyS0 loglevel=5 panic=-1 mitigations=off tsc=reliable no_timer_check"
        arguments += f" maxcpus={cpus}"
        if version == "newest":  # so that one kernel preempts its own code
            arguments += " preempt=full"
        present = cpus + offline_cpus
        command = [
            *(f"{emulator}/bin/qemu-system-x86_64", "-L", f"{emulator}/share/qemu"),
            *("-nodefaults", "-no-reboot", "-display", "none"),
            *("-accel", ACCELERATOR, "-cpu", "Nehalem", "-nic", "none"),
            *("-smp", f"{present},maxcpus={max(present, possible_cpus)}", "-m", str(memory_mib)),
            *("-kernel", str(kernel.image), "-initrd", str(initrd)),
            *("-serial", f"file:{work}/console", "-serial", "stdio"),
        ]
        if system:
            command += ["-drive", f"file={system},format=raw,if=virtio,snapshot=on"]
            arguments += (
                " guest.systemd systemd.mask=serial-getty@ttyS0.service systemd.show_status=no"
            )
        else:
            command += host_root_options(work)
        command += ["-append", arguments]

        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
            assert qemu.stdout
            deadline = threading.Timer(timeout, qemu.kill)
            deadline.start()
            try:
                status, output = output_collect(qemu.stdout, echo)
            finally:
                deadline.cancel()
                qemu.kill()
        return Outcome(status, output, (work / "console").read_text(errors="replace"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev vm", description=__doc__)
    parser.add_argument("--memory", type=int, default=2048, metavar="MIB")
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("--offline-cpus", type=int, default=0)
    parser.add_argument("--possible-cpus", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=900, metavar="SECONDS")
    parser.add_argument("kernel", choices=KERNELS)
    parser.add_argument("command", nargs="...", help="words, or one string for bash")
    options = parser.parse_args()
    if not options.command:
        parser.error("a command is needed")
    outcome = guest_run(
        options.kernel,
        options.command[0] if len(options.command) == 1 else shlex.join(options.command),
        memory_mib=options.memory,
        cpus=options.cpus,
        offline_cpus=options.offline_cpus,
        possible_cpus=options.possible_cpus,
        timeout=options.timeout,
        echo=True,
    )
    if outcome.problem:
        sys.exit(outcome.problem)
    return outcome.status or 0


if __name__ == "__main__":
    sys.exit(main())

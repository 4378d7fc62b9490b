"""A shell that runs one program again and again, on request."""

import shutil
import subprocess
from pathlib import Path

from recorder import Cgroup

SCRIPT = """cd "$0" && mount -t overlay overlay -o lowerdir=empty:plain overlay && echo &&
    while read -r folder left; do
        while [ $((left -= 1)) -ge 0 ]; do "$folder/program" 0 || exit; done
        echo
    done
"""


class ExecLoop:
    """The program is a copy of sleep(1), in the folder `plain` and on an `overlay` of that. Nothing
    else is executed once this has been made."""

    def __init__(self, cgroup: Cgroup, folder: Path) -> None:
        for name in "plain", "empty", "overlay":
            (folder / name).mkdir(parents=True)
        self.program = folder / "plain/program"
        shutil.copy("/usr/bin/sleep", self.program)
        command: list[str | Path] = ["unshare", "--mount", "sh", "-c", SCRIPT, folder]
        self.shell = cgroup.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.await_shell()

    def await_shell(self) -> None:
        assert self.shell.stdout and self.shell.stdout.readline(), "the shell has exited"

    def run(self, folder: str, times: int) -> None:
        assert self.shell.stdin
        self.shell.stdin.write(f"{folder} {times}\n".encode())
        self.await_shell()

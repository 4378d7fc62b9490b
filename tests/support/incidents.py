"""Incidents of processes, for tests and drills: a burst, a leak, and running out of memory."""

import re
import tempfile
from pathlib import Path

from recorder import Cgroup, Word, cgroup_mount

LIMIT_BYTES = 32 << 20

# Keeps so many more MiB for each line of its input, and answers with a line.
LEAKER = """
import sys
kept = []
for line in sys.stdin:
    kept.append(b"x" * (int(line) << 20))
    print(flush=True)
"""

BURST = """
for job in $(seq "$1"); do
    (date; echo "$job" | cksum)
done
mkfifo "$0.$$" && read -rt 1.1 <>"$0.$$"
exit 0
"""


def write_burst_script(folder: Path) -> Path:
    """Its argument is a number of jobs, each of four brief processes. It lasts a second more."""
    (script := folder / "nightly.sh").write_text(BURST)
    return script


class MemoryLimit:
    """A cgroup in which a command that follows `enter` has LIMIT_BYTES, and no swap. The parent
    must have no processes itself. Where the controller is in cgroup v1, the command also joins a
    group below the one that we are in there."""

    def __init__(self, parent: Cgroup) -> None:
        self.cgroup = Cgroup(parent)
        if legacy := re.search(r":memory:/(.*)", Path("/proc/self/cgroup").read_text()):
            ours = cgroup_mount().parent / "memory" / legacy[1]
            self.limited = Path(tempfile.mkdtemp(prefix="lookback-", dir=ours))
            limits = {"memory.limit_in_bytes": LIMIT_BYTES, "memory.swappiness": 0}
        else:
            (parent.path / "cgroup.subtree_control").write_text("+memory")
            self.limited = self.cgroup.path
            limits = {"memory.max": LIMIT_BYTES, "memory.swap.max": 0}
        for name, value in limits.items():
            (self.limited / name).write_text(str(value))
        procs = self.limited / "cgroup.procs"
        self.enter: list[Word] = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', procs]

    def close(self) -> None:
        self.cgroup.close()
        if self.limited.exists():
            self.limited.rmdir()

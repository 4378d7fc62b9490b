"""The daemon's CPU time by whole windows, since most of its work comes at a window's end."""

import time

from accounts import AccountedRecorder, cgroup_cpu_seconds

WINDOW_S = 10
# By this time after its end, a window has been named and stored.
STORED_S = 1


class WindowMeter:
    def __init__(self, recorder: AccountedRecorder) -> None:
        self.cgroup = recorder.own_cgroup
        self.spent = 0.0
        self.lap()

    def take(self) -> float:
        """The CPU seconds since the last call, or the last lap."""
        before, self.spent = self.spent, cgroup_cpu_seconds(self.cgroup)
        return self.spent - before

    def lap(self) -> float:
        """Sleep until a window has been stored. Gives the CPU seconds that were not yet taken."""
        time.sleep((STORED_S - time.time()) % WINDOW_S)
        return self.take()

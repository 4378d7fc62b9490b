"""A program on a real terminal, for tests of the live view."""

import os
import shlex
import subprocess
import time


class Terminal:
    """A program in a tmux server of its own."""

    def __init__(self, socket, *command):
        self.socket = socket
        line = shlex.join(map(str, command)) + "; echo exit status $?; read line"
        self.tmux("-f", os.devnull, "new-session", "-d", "-x", "110", "-y", "24", line)

    def tmux(self, *arguments):
        return subprocess.check_output(
            ["tmux", "-u", "-S", self.socket, *arguments],
            env={"PATH": os.environ["PATH"], "TZ": "UTC", "SHELL": "/bin/sh"},
            encoding="utf-8",
        )

    def expect(self, *texts, without=None, keys=()):
        """Press the keys, and wait for a screen that has the texts."""
        for key in keys:
            self.tmux("send-keys", key)
        deadline = time.monotonic() + 20
        while True:
            screen = self.tmux("capture-pane", "-p")
            if all(text in screen for text in texts) and not (without and without in screen):
                return screen
            assert time.monotonic() < deadline, screen
            time.sleep(0.02)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")

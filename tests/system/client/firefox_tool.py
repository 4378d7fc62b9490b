"""Reads Firefox profiles with Mozilla's profiler-cli, which runs the viewer's own code."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from conda import conda_program
from paths import CACHE, locked
from recorder import wait_until

PACKAGE, VERSION = "@firefox-devtools/profiler-cli", "0.10.0"


def installed_command():
    node = conda_program("nodejs=24", "node") or pytest.skip("micromamba is not installed")
    prefix = CACHE / "npm" / f"profiler-cli-{VERSION}"
    with locked(prefix):
        if not (prefix / "finished").exists():
            options = ["--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund"]
            install = [node, node.with_name("npm"), "install", *options, f"{PACKAGE}@{VERSION}"]
            subprocess.run(install, check=True)
            (prefix / "finished").touch()
    return [node, prefix / "node_modules" / PACKAGE / "dist/profiler-cli.js"]


@contextlib.contextmanager
def profiler_cli(path):
    """Yields a function that runs a command on the loaded file, and returns its JSON."""
    command = installed_command()
    # The session's socket needs a short path. The symbol server is a port that refuses connections.
    with tempfile.TemporaryDirectory() as sessions, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = {**os.environ, "PROFILER_CLI_SESSION_DIR": sessions}

        def attempt(*arguments):
            words = [*command, *arguments, "--session=test", "--json"]
            return subprocess.run(words, env=environment, capture_output=True, encoding="utf-8")

        def run(*arguments):
            result = attempt(*arguments)
            assert result.returncode == 0, result.stdout + result.stderr
            return json.loads(result.stdout)

        def loaded():
            assert daemon.poll() is None, [log.read_text() for log in Path(sessions).glob("*.log")]
            # A command that comes before the session is announced would delete its socket.
            announced = Path(sessions, "current.txt").exists()
            return announced and attempt("thread", "list").returncode == 0

        # `load` would start this too, but gives it only half a second.
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        options = ["--daemon", path, "--session", "test", "--symbol-server", server]
        with subprocess.Popen([*command, *options], env=environment) as daemon:
            try:
                wait_until(loaded, "profiler-cli has loaded the file")
                yield run
            finally:
                daemon.kill()

import contextlib
from pathlib import Path

import pytest
from interpreters import start


@pytest.fixture
def serve(recorder, tmp_path):
    """Starts a program, and gives it once it has printed a line and its files are known."""
    with contextlib.ExitStack() as cleanup:

        def started(*command):
            process = start(recorder, command, cwd=tmp_path)
            process.map = Path(f"/tmp/perf-{process.pid}.map")
            cleanup.callback(process.map.unlink, missing_ok=True)
            cleanup.callback(process.kill)
            process.first_line = process.stdout.readline()
            recorder.settle()
            return process

        yield started

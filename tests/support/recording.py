"""`lookback record`, for tests and benchmarks.

    recording = Recording(folder).run("-e", "alloc", "--", program)
    stacks = recording.folded("--kind", "leak")
"""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from paths import LOOKBACK
from recorder import EMULATED, PATIENCE_S, Word, wait_until


class Recording:
    def __init__(self, folder: Path, client: Path = LOOKBACK) -> None:
        folder.mkdir(exist_ok=True)
        self.store = folder / "store"
        self.outputs = folder / "stdout", folder / "stderr"
        self.client = client

    def start(self, *words: Word, **options: Any) -> "Recording":
        # An emulated processor could do little else at the usual frequency.
        slower = ["-F", "99"] if EMULATED else []
        command: list[Word] = [self.client, "record", "-o", self.store, *slower, *words]
        with open(self.outputs[0], "w") as stdout, open(self.outputs[1], "w") as stderr:
            self.process = subprocess.Popen(command, stdout=stdout, stderr=stderr, **options)
        return self

    def attach(self, *words: Word) -> "Recording":
        """To what already runs. Returns once it is recording."""
        self.start(*words)
        wait_until(lambda: "recording " in self.stderr or self.process.poll(), "it is recording")
        assert not self.process.poll(), self.stderr
        return self

    def wait(self, status: int = 0) -> "Recording":
        try:
            assert self.process.wait(PATIENCE_S) == status, self.stderr
        finally:
            self.process.kill()
        return self

    def run(self, *words: Word, status: int = 0, **options: Any) -> "Recording":
        return self.start(*words, **options).wait(status)

    def stop(self) -> "Recording":
        self.process.terminate()
        return self.wait()

    @property
    def stdout(self) -> str:
        return self.outputs[0].read_text()

    @property
    def stderr(self) -> str:
        return self.outputs[1].read_text()

    def figure(self, name: str) -> float:
        """A number of the summary."""
        found = re.search(rf"^ *([\d,.]+)(?: s)?  {re.escape(name)}\b", self.stderr, re.MULTILINE)
        assert found, self.stderr
        return float(found[1].replace(",", ""))

    def ask(self, command: str, *words: Word) -> subprocess.CompletedProcess[str]:
        arguments: list[Word] = [LOOKBACK, command, "--dir", self.store, *words]
        return subprocess.run(arguments, capture_output=True, text=True)

    def query(self, command: str, *words: Word) -> str:
        result = self.ask(command, *words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, command: str, *words: Word) -> Any:
        return json.loads(self.query(command, "--json", *words))

    def folded(self, *words: Word) -> dict[str, int]:
        lines = self.query("folded", *words).splitlines()
        return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}

    def self_weights(self, kind: str) -> dict[str, int]:
        """By function, from the heaviest, as `report` ranks them."""
        rows = self.json("report", "--kind", kind)["functions"]
        return {row["function"]: row["self"] for row in rows if row["self"]}

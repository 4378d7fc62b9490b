"""Files that release 1.0 wrote, of every part and step, and files with times and stalls."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from paths import ROOT

START_NS = 1_700_000_400 * 10**9


def record(kind: str, start_ms: int, total: int, **fields: object) -> dict[str, object]:
    return {
        "kind": kind,
        "thread": {"comm": "app", "pid": 1, "tid": 1},
        "stack": [{"name": "main"}, {"name": kind}],
        "timed": True,
        "longest_start_ns": START_NS + start_ms * 10**6,
        "total": total,
        "count": 1,
        **fields,
    }


def wait(kind: str, start_ms: int, length_us: int, **fields: object) -> dict[str, object]:
    fields = dict(reason="lock", state=ord("S"), records=1, longest_us=length_us, **fields)
    return record(kind, start_ms, max(length_us, 10_000), **fields)


SAMPLES = [
    *(record("cpu", start_ms, 10_140) for start_ms in (5, 15, 4000, 9999)),
    record("cpu", 0, 20_280, count=2, timed=False),
    *(record("faults", 100 * count, count) for count in (64, 128, 64)),
    wait("offcpu", -500, 4_000_000),
    wait("offcpu", 6000, 250, count=40),
    wait("offcpu", 9000, 1_000_000, count=0, unfinished=True),
    *(wait("stalls", start_ms, 400_000, role=1) for start_ms in (-100, 3000)),
    *(record("stalls", start_ms, 10_140) for start_ms in (3100, 3110)),
]
WINDOW = dict(start_ns=START_NS, end_ns=START_NS + 10**10, has_times=True, samples=SAMPLES)


def write_seeds(folder: Path, build: Path) -> None:
    with tempfile.TemporaryDirectory() as timed:
        command = [build / "tests/programs/make_store", Path(timed)]
        subprocess.run(command, input=json.dumps([WINDOW]), text=True, check=True)
        for store in ROOT / "tests/system/store/version-1", Path(timed):
            for path in store.rglob("*.zst"):
                shutil.copy(path, folder / f"{path.parent.name}-{path.name}")

"""Files that the daemon wrote, of every part and step."""

import shutil
from pathlib import Path

from paths import ROOT


def write_seeds(folder: Path, build: Path) -> None:
    for path in (ROOT / "tests/system/store/version-1").rglob("*.zst"):
        shutil.copy(path, folder / f"{path.parent.name}-{path.name}")

"""Where the checkout, the build and the programs under test are."""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Iterator

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("LOOKBACK_BUILD", "build")
LOOKBACK = BUILD / "client/lookback"
LOOKBACKD = BUILD / "daemon/lookbackd"
INDEXER = BUILD / "daemon/indexer/lookback-indexer"
PROGRAMS = BUILD / "tests/programs"
# For what is slow to make and the same for every checkout, such as guest kernels.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lookback-dev"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Tests run side by side, so they take turns at making or changing a folder that they share."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield

"""Where the checkout, the build and the programs under test are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("LOOKBACK_BUILD", "build")
LOOKBACK = BUILD / "client/lookback"
LOOKBACKD = BUILD / "daemon/lookbackd"
PROGRAMS = BUILD / "tests/programs"
# For what is slow to make and the same for every checkout, such as guest kernels.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lookback-dev"

"""Programs that Debian lacks, from conda-forge. Each environment is made once and kept."""

import shutil
import subprocess
from pathlib import Path

from paths import CACHE, locked


def conda_program(package: str, name: str) -> Path | None:
    """A program of a package, such as "python=3.13"; None where micromamba is not installed."""
    prefix = CACHE / "conda" / package.replace("=", "-")
    with locked(prefix):
        if not (prefix / "finished").exists():
            if not shutil.which("micromamba"):
                return None
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix)]
            subprocess.run(
                [*create, "--override-channels", "-c", "conda-forge", package], check=True
            )
            (prefix / "finished").touch()
    return prefix / "bin" / name

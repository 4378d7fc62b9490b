"""lookbackd with its BPF programs from each supported clang. Verifiers judge the code that a
compiler made, so each compiler's must be tried."""

import shutil
import subprocess
from pathlib import Path

from paths import BUILD, INDEXER, LOOKBACK, LOOKBACKD, ROOT, locked

# Those of Debian 12 and Debian 13.
COMPILERS = ["clang-14", "clang-19"]


def built_by(build: Path, compiler: str) -> bool:
    producer = f"clang version {compiler.removeprefix('clang-')}."
    return producer.encode() in (build / "bpf/lookback.bpf.o").read_bytes()


def daemon_path(compiler: str) -> Path:
    return LOOKBACKD if built_by(BUILD, compiler) else BUILD / compiler / "daemon/lookbackd"


def client_path(compiler: str) -> Path:
    """One that finds that compiler's private daemon."""
    return daemon_path(compiler).parents[1] / LOOKBACK.relative_to(BUILD)


def daemon_build(compiler: str) -> Path:
    """The ordinary build's daemon if it is that compiler's; otherwise one that is built beside it,
    without optimising its C, and uses the same indexer."""
    daemon = daemon_path(compiler)
    if daemon == LOOKBACKD:
        return daemon
    build = BUILD / compiler
    with locked(build):
        if not (build / "build.ninja").exists():
            options = [f"-Dbpf_compiler={compiler}", "-Dbuildtype=plain", "-Dtests=false"]
            subprocess.run(["meson", "setup", *options, build, ROOT], check=True)
        daemons = ["daemon/lookbackd", "daemon/private/lookback-recorder"]
        subprocess.run(["ninja", "-C", build, *daemons], check=True)
        shutil.copy(LOOKBACK, build / "client/copy")
        (build / "client/copy").replace(client_path(compiler))
        if not (link := build / INDEXER.relative_to(BUILD)).is_symlink():
            link.unlink(missing_ok=True)
            link.symlink_to(INDEXER)
    assert built_by(build, compiler)
    return daemon

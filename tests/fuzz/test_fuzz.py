"""Runs each fuzz_NAME.c under libFuzzer, from the seeds that seeds_NAME.py writes.

A seed recipe defines write_seeds(folder, build): it fills the folder with valid inputs, and may use
the programs of the ordinary build. $LOOKBACK_FUZZ_SECONDS lengthens the runs.
"""

import importlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from paths import BUILD, ROOT

FUZZ_BUILD = ROOT / "build-fuzz"
SECONDS = int(os.environ.get("LOOKBACK_FUZZ_SECONDS", "15"))
TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))


def build_target(name):
    if not (FUZZ_BUILD / "build.ninja").exists():
        options = ["-Dfuzz=true", "-Db_sanitize=address,undefined", "-Db_lundef=false"]
        options.append("-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all")
        environment = {**os.environ, "CC": "clang", "CXX": "clang++"}
        subprocess.run(["meson", "setup", *options, FUZZ_BUILD, ROOT], env=environment, check=True)
    target = f"tests/fuzz/fuzz_{name}"
    subprocess.run(["ninja", "-C", FUZZ_BUILD, target], check=True)
    return FUZZ_BUILD / target


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.parametrize("name", TARGETS)
def test_fuzzer_finds_nothing(name, tmp_path):
    importlib.import_module(f"seeds_{name}").write_seeds(tmp_path, BUILD)
    assert any(tmp_path.iterdir()), "the recipe wrote no seeds"
    command = [build_target(name), f"-max_total_time={SECONDS}", "-seed=1", "-timeout=25"]
    command += [f"-artifact_prefix={FUZZ_BUILD}/{name}-", "-close_fd_mask=3", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-6000:]
    assert re.search(r"^Done [1-9]\d* runs", result.stderr, re.MULTILINE), result.stderr[-2000:]

"""Runs each fuzz_NAME.c under libFuzzer, from the seeds that seeds_NAME.py writes.

A seed recipe defines write_seeds(folder, build): it fills the folder with valid inputs, and may use
the programs of the ordinary build. $LOOKBACK_FUZZ_SECONDS lengthens the runs.

Each run has a new random seed, and goes on from corpus.tar.zst and from what earlier runs left in
the cache. An input that fails is left there too, so it fails every run until the fault is fixed.
"""

import importlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from paths import BUILD, CACHE, ROOT, locked

FUZZ_BUILD = ROOT / "build-fuzz"
SECONDS = int(os.environ.get("LOOKBACK_FUZZ_SECONDS", "15"))
# A larger corpus is reduced to the inputs that add coverage.
CORPUS_FILES = 2000
KEPT_CORPUS = Path(__file__).with_name("corpus.tar.zst")
TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))


def build_target(name):
    if not (FUZZ_BUILD / "build.ninja").exists():
        options = ["-Dfuzz=true", "-Doptimization=1", "-Db_sanitize=address,undefined"]
        options.append("-Db_lundef=false")
        options.append("-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all")
        environment = {**os.environ, "CC": "clang", "CXX": "clang++"}
        subprocess.run(["meson", "setup", *options, FUZZ_BUILD, ROOT], env=environment, check=True)
    target = f"tests/fuzz/fuzz_{name}"
    subprocess.run(["ninja", "-C", FUZZ_BUILD, target], check=True)
    return FUZZ_BUILD / target


def run(command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-6000:]
    return result.stderr


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.parametrize("name", TARGETS)
def test_fuzzer_finds_nothing(name, tmp_path):
    seeds, merged, corpus = tmp_path / "seeds", tmp_path / "merged", CACHE / "corpus" / name
    seeds.mkdir()
    importlib.import_module(f"seeds_{name}").write_seeds(seeds, BUILD)
    assert any(seeds.iterdir()), "the recipe wrote no seeds"
    subprocess.run(["tar", "-xf", KEPT_CORPUS, "-C", seeds], check=True)
    for other in set(TARGETS) - {name}:
        shutil.rmtree(seeds / other, ignore_errors=True)
    fuzzer = [build_target(name), "-timeout=25", "-close_fd_mask=3", f"-artifact_prefix={corpus}/"]
    with locked(corpus):
        corpus.mkdir(exist_ok=True)
        log = run([*fuzzer, f"-max_total_time={SECONDS}", corpus, seeds])
        assert re.search(r"^Done [1-9]\d* runs", log, re.MULTILINE), log[-2000:]

        if len(list(corpus.iterdir())) > CORPUS_FILES:
            merged.mkdir()
            run([*fuzzer, "-merge=1", merged, corpus])
            shutil.rmtree(corpus)
            shutil.move(merged, corpus)

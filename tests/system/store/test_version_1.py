"""version-1/ is a store that the first release's daemon wrote, with files of every step, while the
programs shop, shares and toucher and a Python script ran. Every later release must read it, so
it may not change, and format_reader.py, which gives the right answers, may only be added to. Nor
may version-1-answers.json change, which has what that release's client said of it."""

import hashlib
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from format_reader import COUNTERS, TOTALS, WEIGHTS, File
from paths import LOOKBACK
from recorder import Recorder, wait_until
from texts import KINDS, files_of, step_of, summed, zstdcat

STORE = Path(__file__).with_name("version-1")
ANSWERS = STORE.with_name("version-1-answers.json")


def lookback(command, *words, store=STORE):
    result = subprocess.run([LOOKBACK, command, "--dir", store, *words], capture_output=True)
    assert result.returncode == 0 and b"skipp" not in result.stderr, result.stderr
    return result.stdout.decode()


def sums(files, key, block_type=WEIGHTS):
    weights = Counter()
    for file in files:
        for shard in file.shards:
            for sample, weight in shard.samples(block_type):
                weights[key(file, shard, sample)] += weight
    return weights


def plain_line(_, shard, sample):
    return shard.line(sample)


@pytest.fixture(scope="module")
def files():
    return {kind: [File(path) for path in files_of(STORE, kind)] for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_text_weights_and_totals_agree_with_lookback(files, kind):
    paths = files_of(STORE, kind)
    assert [file.summary.step for file in files[kind]] == list(map(step_of, paths))
    assert set(map(step_of, paths)) == {0, 1, 2, 3}
    text = summed(zstdcat(paths))
    assert text == sums(files[kind], plain_line) == sums(files[kind], plain_line, TOTALS)
    assert text == summed(lookback("folded", "--kind", kind))


def test_threads_and_wakers(files):
    def line(_, shard, sample):
        thread = shard.threads[sample.thread]
        label = f"{shard.strings[thread.name]}/{thread.tid}".lstrip("/")
        text = f"[thread:{label}];{shard.line(sample)}"
        if not sample.waker:
            return text
        frames = shard.frames_from_leaf(sample.waker_stack)
        names = [shard.strings[frame.name] + "_[w]" for frame in frames]
        return ";".join([text, "--", *names, shard.comm(sample.waker)])

    answer = lookback("folded", "--kind=offcpu", "--by=thread", "--wakers")
    assert summed(answer) == sums(files["offcpu"], line) and ";--;" in answer


def test_each_span_has_its_own_weights(files):
    by_span = sums(files["cpu"], lambda file, _, sample: file.spans[sample.span].start_ns)
    assert len(by_span) > 1
    for start_ns, weight in by_span.items():
        within = start_ns // 10**9 + 0.5
        answer = lookback("folded", f"--since=@{within}", f"--until=@{within + 0.1}")
        assert summed(answer).total() == weight


def test_labels_and_modules(files):
    def module(_, shard, sample):
        leaf = next(shard.frames_from_leaf(sample.stack))
        script = shard.strings[shard.threads[sample.thread].script]
        return Path(script).name, Path(shard.strings[shard.modules[leaf.module].path]).name

    answer = Counter()
    for stack, weight in summed(lookback("folded", "--comm=spin.py", "--by=module")).items():
        answer["spin.py", stack.split(";")[0][len("[module:") : -1]] += weight
    expected = {key: weight for key, weight in sums(files["cpu"], module).items() if key[0]}
    assert answer == expected != {}


def test_counters():
    shards = [shard for path in (STORE / "counters").iterdir() for shard in File(path).shards]
    rows = [r for s in shards for r in s.rows(WEIGHTS, 15) if s.comm(r.thread) == "shop"]
    (shop,) = json.loads(lookback("top", "--comm=shop", "--json"))["rows"]
    for name in COUNTERS:
        assert shop[name] == sum(getattr(row, name) for row in rows)


def test_it_can_be_saved_in_the_present_format(tmp_path):
    lookback("save", "--last=20s", "-o", tmp_path)
    question = ["folded", "--last=20s", "--kind=wall", "--by=thread", "--wakers"]
    assert lookback(*question, store=tmp_path) == lookback(*question) != ""


def fields_of(value, path=""):
    if isinstance(value, list):
        return {field for item in value for field in fields_of(item, path)}
    members = value.items() if isinstance(value, dict) else ()
    return {
        field
        for key, member in members
        for field in (f"{path}.{key}", *fields_of(member, f"{path}.{key}"))
    }


def assert_answers_of_the_release(store):
    answers = json.loads(ANSWERS.read_text())
    for question, digest in answers["sha256"].items():
        text = lookback(*question.split(), store=store)
        assert hashlib.sha256(text.encode()).hexdigest() == digest, question
    for question, fields in answers["fields"].items():
        words = question.replace("STORE", str(store)).split()
        found = fields_of(json.loads(lookback(*words, "--json", store=store)))
        assert set(fields.split()) - found == set(), question


def test_folded_text_and_json_fields_are_those_of_the_release():
    assert_answers_of_the_release(STORE)


@pytest.mark.parametrize("step", [2, 3])
def test_they_still_are_once_the_daemon_has_compacted_it(step):
    coarsening = {"coarsen_after": "0s", "coarsen_step": "1s"} if step == 3 else {}
    recorder = Recorder(window="1s", **coarsening)
    shutil.copytree(STORE, recorder.state_dir)

    def of_fixture():
        return list(recorder.state_dir.glob("**/2*-371cd6daf3f3280c-*"))

    coarse = {path: path.stat().st_ino for path in of_fixture() if step_of(path) == 3}
    with recorder:
        wait_until(lambda: min(map(step_of, of_fixture())) >= step, "the old files are replaced")
        recorder.stop()
        assert {path: path.stat().st_ino for path in coarse} == coarse != {}
        for path in set(recorder.state_dir.glob("**/*.zst")) - set(of_fixture()):
            path.unlink()
        assert_answers_of_the_release(recorder.state_dir)

import json
import math
import os
import re
import shutil

import pytest
from binaries import ABC, compile_to, lines_marked, tool
from debug_files import MOVE_SOURCE, Program
from recorder import Recorder, wait_until
from stores import cpu, frame, lookback, lookback_json, thread, window


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A real recording of abc, whose debug file is installed afterwards."""
    program = Program(tmp_path_factory.mktemp("recorded"))
    with Recorder(frequency=499) as recorder:
        recorder.cgroup.run([program.path, "1500"])
        program.install(program.path.with_suffix(".debug"))
        yield lambda *words: json.loads(recorder.query("annotate", "--json", "--comm=abc", *words))


@pytest.fixture
def program(tmp_path):
    program = Program(tmp_path)
    program.install(program.path.with_suffix(".debug"))
    return program


def percent_on(rows, mark, weight="total_percent"):
    return sum(row[weight] for row in rows if row["line"] in lines_marked(mark))


def test_weight_is_on_the_loop_of_b(recorded):
    answer = recorded("B")
    # The rest is in the clock, which B reads once in a million turns.
    assert percent_on(answer["lines"], "LOOP OF B", "self_percent") > 95
    assert "LOOP OF B" in max(answer["lines"], key=lambda row: row["total"])["text"]
    assert sum(row["total"] for row in answer["lines"]) == answer["function"]["total"]


def test_callers_weight_is_on_the_call(recorded):
    answer = recorded("A", "--instructions")
    share, samples = 50 / 70, answer["function"]["total"] * 499 / 10**6
    tolerance = 4 * math.sqrt(share * (1 - share) / samples)
    assert percent_on(answer["lines"], "CALL OF B") / 100 == pytest.approx(share, abs=tolerance)
    call = max(answer["instructions"], key=lambda row: row["total"])
    assert re.fullmatch(r"call +0x\w+ <B>", call["text"]) and call["callee"] == "B"
    assert call["total_percent"] == pytest.approx(percent_on(answer["lines"], "CALL OF B"), abs=1)


def test_inlined_function_has_its_own_lines_and_counts_in_its_callers(recorded):
    assert percent_on(recorded("stir")["lines"], "LOOP OF STIR") == pytest.approx(100, abs=0.01)
    assert percent_on(recorded("C")["lines"], "CALL OF MIX", "self_percent") > 95


def test_table(program):
    lines = program.ask("annotate", "A", "--context=1").stdout.splitlines()
    (call,) = lines_marked("CALL OF B")
    assert lines[:3] == [f"A in {program.path}: 500ms, 62.5% of the selection", "", str(ABC)]
    assert lines[3].split() == ["TOTAL", "SELF", "TIME", "LINE", "SOURCE", "IN"]
    assert re.fullmatch(rf"100.0% +500ms +█+ +{call} +B\(\); /\* CALL OF B \*/ +B", lines[5])
    assert [line.split()[0] for line in (lines[4], *lines[6:])] == [str(call - 1), str(call + 1)]


def test_instructions_are_those_of_the_binary(program):
    rows = json.loads(
        program.ask("annotate", "B", "--instructions", "--json", "--context=999").stdout
    )
    code = program.functions["B"]
    bounds = f"--start-address={code.start}", f"--stop-address={code.stop}"
    listing = tool("objdump", "--disassemble", "--no-show-raw-insn", *bounds, program.path)
    expected = [(int(at, 16), word) for at, word in re.findall(r"(\w+):\t(\w+)", listing)]
    assert (
        [(row["address"], row["text"].split()[0]) for row in rows["instructions"]] == expected != []
    )


def test_without_debug_symbols_it_shows_instructions_and_says_what_to_install(tmp_path):
    program = Program(tmp_path)
    result = program.ask("annotate", "[abc+0x3]")
    assert re.search(r"^100.0% +100.0% .* (mov|lea) ", result.stdout, re.MULTILINE)
    assert f"install the debug symbols of {program.path}" in result.stderr
    assert program.build_id in result.stderr

    program.install(program.path.with_suffix(".debug"))
    assert program.ask("annotate", "[abc+0x3]").stdout.startswith("B in ")


def test_another_build_is_not_disassembled(program, tmp_path):
    (tmp_path / "kept").mkdir()
    shutil.copy(program.path, tmp_path / "kept")
    compile_to(program.path, "abc.c", "-O0")
    result = program.ask("annotate", "B", "--instructions")
    assert "INSTRUCTION" not in result.stdout and "100.0%" in result.stdout
    assert "is gone or is another build now" in result.stderr
    kept = program.ask("annotate", "B", "--instructions", "--debug-dir", tmp_path / "kept")
    assert "INSTRUCTION" in kept.stdout


def test_program_replaced_while_it_runs_is_read_from_the_process(tmp_path):
    path = compile_to(tmp_path / "abc", "abc.c")
    with Recorder() as recorder:
        recorder.cgroup.start([path, "3000"])
        wait_until(lambda: recorder.folded("--match=^B$"), "B has been sampled")
        recorder.cgroup.path.joinpath("cgroup.freeze").write_text("1")
        path.unlink()
        assert "LOOP OF B" in recorder.query("annotate", "B")


def test_without_objdump_it_says_what_to_install(program):
    result = program.ask("annotate", "B", "--instructions", PATH="/nonexistent")
    assert "install binutils" in result.stderr and "100.0%" in result.stdout


def test_source_that_has_moved(tmp_path):
    program = Program(tmp_path, MOVE_SOURCE)
    program.install(program.path.with_suffix(".debug"))
    missing = program.ask("annotate", "B")
    assert "--source-dir" in missing.stderr and "SOURCE" not in missing.stdout
    assert missing.stdout.split()[-1] == str(lines_marked("LOOP OF B")[-1])
    assert "LOOP OF B" in program.ask("annotate", "B", "--source-dir", ABC.parents[2]).stdout


@pytest.mark.slow
def test_go_without_a_build_id_or_symbols(tmp_path):
    path = compile_to(tmp_path / "shapes", "shapes.go", "-ldflags=-s -w")
    with Recorder(frequency=999) as recorder:
        recorder.cgroup.run([path])
        assert "total += i" in recorder.query("annotate", "main.spin")


def script_store(make_store, script, *lines):
    """Each line has a stack of its own, with the function in it as often as the line says."""
    stacks = [
        [frame("run@/usr/bin/python3", kind="interpreted", file=str(script), line=n) for n in chain]
        for chain in lines
    ]
    return make_store(window(0, *(cpu(thread("app"), stack, 10_000) for stack in stacks)))


def test_interpreted_function_and_recursion(make_store, tmp_path):
    script = tmp_path / "app.py"
    script.write_text("def run(n):\n    if n: run(n - 1)\n    work()\n")
    store = script_store(make_store, script, [2, 2, 3], [3], [2, 2])
    answer = lookback_json("annotate", "--dir", store, "run_[j]")
    rows = [(row["line"], row["total"], row["self"], row["text"]) for row in answer["lines"]]
    assert rows == [(2, 20_000, 10_000, "    if n: run(n - 1)"), (3, 20_000, 20_000, "    work()")]
    assert answer["function"]["total"] == answer["function"]["self"] == 30_000


@pytest.mark.parametrize(
    "content, shown",
    [
        (b"\xef\xbb\xbfone\r\n\ttwo \r\n", ["one", "        two"]),
        (b"one\ntwo", ["one", "two"]),
        (b"\x1b[2Jone\0\n\xff\xe2\x80\xaetwo\n", ["?[2Jone", "??two"]),
        (b"one\n", ["one", None]),
    ],
)
def test_source_as_people_save_it(make_store, tmp_path, content, shown):
    (tmp_path / "app.py").write_bytes(content)
    store = script_store(make_store, tmp_path / "app.py", [1], [2])
    assert [
        row["text"] for row in lookback_json("annotate", "--dir", store, "run")["lines"]
    ] == shown


def test_source_changed_since_is_said_to_be(make_store, tmp_path):
    script = tmp_path / "app.py"
    script.write_text("work()\n")
    store = script_store(make_store, script, [1])
    assert "is newer than the code that ran" in lookback("annotate", "--dir", store, "run").stderr
    os.utime(script, (1, 1))
    assert "newer" not in lookback("annotate", "--dir", store, "run").stderr


def test_heaviest_of_several_is_shown_and_the_others_are_named(make_store):
    who = thread("app")
    store = make_store(
        window(0, cpu(who, "parse@/lib/a.so", 10_000), cpu(who, "parse@/lib/b.so", 30_000))
    )
    result = lookback("annotate", "--dir", store, "pars*")
    assert result.stdout.startswith("parse in /lib/b.so")
    assert "also parse in /lib/a.so, with 25.0%" in result.stderr
    assert "/lib/a.so" in lookback("annotate", "--dir", store, "parse", "--module=a.so").stdout


def test_what_cannot_be_annotated_says_why(make_store):
    store = make_store(window(0, cpu(thread("app"), "main;vfs_read_[k]", 10_000)))
    assert "by name alone" in lookback("annotate", "--dir", store, "vfs_read").stderr
    assert "there is vfs_read" in lookback("annotate", "--dir", store, "read").stderr
    assert lookback_json("annotate", "--dir", store, "read")["function"] is None
    assert "only names" in lookback("annotate", "--input=-", "main", stdin="app;main 1\n").stderr

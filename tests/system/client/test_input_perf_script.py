"""--input, with the output of perf script."""

import os
import re
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from pprof_tool import pprof
from stores import lookback, lookback_json

FRAMES = (
    "\tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])\n"
    "\t    7f0000000020 read+0x20 (/usr/lib/libc.so.6)\n"
    "\t          400030 main+0x30 (/opt/my app/app)\n\n"
)
STACK = "main;read;vfs_read_[k]"
HEADER = "app  1234 [001] 100.000001:        250 cycles:P: \n"


def folded(text, *options, status=0):
    return lookback("folded", "--input", "-", *options, stdin=text, status=status)


@pytest.mark.may_skip
def test_public_files_give_their_expected_results():
    """$LOOKBACK_PERF_SCRIPT_DATA has NAME.txt, and NAME.folded from stackcollapse-perf.pl --all."""
    if not os.environ.get("LOOKBACK_PERF_SCRIPT_DATA"):
        pytest.skip("$LOOKBACK_PERF_SCRIPT_DATA names no folder")
    paths = sorted(Path(os.environ["LOOKBACK_PERF_SCRIPT_DATA"]).glob("*.txt"))
    assert paths
    for path in paths:
        expected = path.with_suffix(".folded").read_text().splitlines()
        assert lookback("folded", "--input", path).stdout.splitlines() == expected, path


@pytest.mark.parametrize(
    "header, process, weight",
    [
        ("app  1234 100.000001: cycles: ", "app", 1),
        ("app  1234/1235  [001] 100.000001123:        250 cpu-clock:pppH: ", "app", 250),
        ("V8 Worker 2  1234 [001] 100.000001:        250 cycles: ", "V8_Worker_2", 250),
        ("GC: sweep  1234 100.000001:        250 cycles: ", "GC:_sweep", 250),
        ("a;b  1234 100.000001:        250 cycles: ", "a:b", 250),
        ("42  1234 100.000001:        250 cycles: ", "42", 250),
        (":-1    -1 [001] 100.000001:        250 cycles: ", ":-1", 250),
        ("app  1234 [001] K     100.000001:        250 cycles: ", "app", 250),
        ("app  1234 2026-01-02 03:04:05.678901 100.000001: 250 cycles: ", "app", 250),
        ("app  1234 [001] 100.000001: sched:sched_switch: prev_pid=1 ==> next_prio 120", "app", 1),
        ("app  1234 100.000001:          3 page-faults:     7f0000001000", "app", 3),
        ("app  1234        250 cycles: ", "app", 250),
        ("app        250 cycles: ", "app", 250),
        ("app  1234 cycles: ", "app", 1),
        ("app  1234 ", "app", 1),
        ("app [001] ", "app", 1),
        ("Web Content ", "Web_Content", 1),
        ("Worker 2        250 ", "Worker_2", 250),
        ("app 100.000001:        250 ", "app", 250),
    ],
)
def test_fields_of_a_sample(header, process, weight):
    assert folded(f"{header}\n{FRAMES}" * 2).stdout == f"{process};{STACK} {2 * weight}\n"


@pytest.mark.parametrize(
    "line, name",
    [
        ("400 [unknown] (/usr/lib/libz.so.1)", "[libz.so.1]"),
        ("400 [unknown] ([unknown])", "[unknown]"),
        ("400 (/usr/lib/libz.so.1)", "[libz.so.1]"),
        ("400 work+0x1", "work"),
        ("ffffffff81000010 work", "work_[k]"),
        ("400 work+0x1 (/tmp/app (deleted))", "work"),
        ("400 [unknown] (/usr/lib/libz.so.1+0x400)", "[libz.so.1]"),
        ("400 work (inlined)", "work"),
        ("400 ext4_read ([ext4])", "ext4_read_[k]"),
        ("400 tcp_sendmsg (/boot/vmlinux)", "tcp_sendmsg_[k]"),
        ("400 Map<int, long>::at(int const&) const+0x8 (/app)", "Map<int, long>::at"),
        ("400 (anonymous namespace)::run(int) (/app)", "(anonymous namespace)::run"),
        ("400 net/http.(*Client).Do (/app)", "net/http.(*Client).Do"),
        ("400 <[u8; 4] as Eq>::eq (/app)", "<[u8: 4] as Eq>::eq"),
        ("400 Task<int (int, int)>::run+0x12 (/app)", "Task<int (int, int)>::run"),
        ("400 Task<int (int)>::run(void (*)(int)) [clone .cold] (/app)", "Task<int (int)>::run"),
        ("400 Ptr<A>::operator-> (/app)", "Ptr<A>::operator->"),
        ("400 Less::operator() (/app)", "Less::operator()"),
        ("400 Less::operator()(int, int) const (/app)", "Less::operator()"),
        ("400 operator<< <char>(Out&, char) (/app)", "operator<< <char>"),
        ("400 f(int)::{lambda(int)#1}::operator() (/app)", "f(int)::{lambda(int)#1}::operator()"),
        ("400 drop<fn(&'a u8) -> (u8, u8)> (/app)", "drop<fn(&'a u8) -> (u8, u8)>"),
        ("400 _ZN4TaskIFiiiEE3runEv+0x12 (/app)", "Task<int (int, int)>::run"),
        ("400 _ZNSo5flushEv@plt+0x4 (/app)", "std::ostream::flush@plt"),
        ("400 _ZN4core3fmt5write17h0123456789abcdefE (/app)", "core::fmt::write"),
        ("400 _RINvCs1234_6shapes7longestyEB2_ (/app)", "shapes::longest::<u64>"),
        ("400 memcpy@@GLIBC_2.14+0x1 (/usr/lib/libc.so.6)", "memcpy"),
        ("400 RegExp:[\"'&] (/tmp/perf-12.map)", "RegExp:[&]_[j]"),
        ("400 La/B;::f(I)V->La/C;::g (/tmp/perf-12.map)", "a/B:::f_[j];a/C:::g_[i]"),
    ],
)
def test_names_of_frames(line, name):
    text = f"java 1 1.0: cycles:\n\t{line}\n\t500 main (/app)\n"
    assert folded(text).stdout == f"java;main;{name} 1\n"


SAMPLE = HEADER + FRAMES
SAVED = {
    "crlf and bom": "\ufeff" + SAMPLE.replace("\n", "\r\n") * 2,
    "header": "# ========\n# cmdline : perf record -g app\n#\n" + SAMPLE * 2,
    "tabs expanded": (SAMPLE * 2).expandtabs(),
    "no blank lines": (SAMPLE * 2).replace("\n\n", "\n").rstrip(),
    "other records": (SAMPLE + "app  1234 100.1: PERF_RECORD_EXIT(1234:1234):(1:1)\n") * 2,
    "registers": SAMPLE.replace("\n\n", "\n ABI:2    AX:0x0    BX:0x1 \n") * 2,
}


@pytest.mark.parametrize("name", SAVED)
def test_file_as_people_have_it(name):
    assert folded(SAVED[name]).stdout == f"app;{STACK} 500\n"


PASTED = {
    "unindented": lambda text: re.sub(r"(?m)^[ \t]+| +$", "", text),
    "blanks collapsed": lambda text: re.sub(r"[ \t]+", " ", text),
    "code block": lambda text: textwrap.indent(text, "    "),
    "fenced": lambda text: f"```text\n{text}```\n",
    "no-break spaces": lambda text: text.expandtabs().replace("  ", " \u00a0"),
    "only no-break spaces": lambda text: text.expandtabs().replace(" ", "\u00a0"),
    "prompt": lambda text: f"$ perf script\n{text}$ ",
    "long prompt": lambda text: f"(env) me@web1:~/x$ sudo perf script | head -n 20\n{text}",
    "two commands": lambda text: f"[root@web1 ~]# perf script\n{text}[root@web1 ~]# \n",
}
FIELDS = {
    "usual": SAMPLE,
    "name like an address": SAMPLE.replace("app  1234", "dd  1234"),
    "no module": re.sub(r" \(.*\)", "", SAMPLE),
    "no time": SAMPLE.replace(" [001] 100.000001:       ", "       "),
    "only the name": "app \n" + FRAMES,
    "no call graph": f"{'app':>16}  1234 100.000001:        250 cycles:  {'4030':>16} f (/app)\n",
}


@pytest.mark.parametrize("fields", FIELDS)
@pytest.mark.parametrize("paste", PASTED)
def test_pasted_text_reads_as_the_file(fields, paste):
    text = FIELDS[fields] * 3
    if (fields, paste) == ("no time", "blanks collapsed"):
        assert "lost perf's padding" in folded(PASTED[paste](text), status=1).stderr
        return
    clean, pasted = folded(text), folded(PASTED[paste](text))
    assert re.fullmatch(rf"(app|dd);({re.escape(STACK)}|f) (750|3)\n", clean.stdout)
    assert (pasted.stdout, pasted.stderr) == (clean.stdout, "")


def test_no_break_spaces_across_many_reads():
    text = PASTED["only no-break spaces"](SAMPLE * 5000)
    assert folded(text).stdout == f"app;{STACK} {250 * 5000}\n"


@pytest.mark.parametrize("fields", ["usual", "no time", "only the name"])
@pytest.mark.parametrize(
    "before",
    [FRAMES, FRAMES.partition("\n")[2], "$ tail perf.txt\n" + FRAMES, "From web1, at night\n\n"],
    ids=["all frames", "some frames", "prompt and frames", "title"],
)
def test_what_precedes_the_first_sample_is_left_out_aloud(fields, before):
    text = FIELDS[fields] * 2
    result = folded(before + text)
    assert result.stdout == folded(text).stdout != ""
    assert f"first whole sample begins on line {before.count(chr(10)) + 1};" in result.stderr


def test_text_may_start_at_any_byte():
    for cut in range(len(HEADER) - len("cycles:P: \n"), len(SAMPLE)):
        assert folded(SAMPLE[cut:] + SAMPLE * 2).stdout == f"app;{STACK} 500\n", cut


def test_last_sample_of_a_cut_file_is_left_out_aloud():
    result = folded(SAMPLE * 2 + SAMPLE.partition("read+0x20")[0])
    assert result.stdout == f"app;{STACK} 500\n" and "cut short" in result.stderr


@pytest.mark.parametrize("end", ["", "\n"])
def test_last_sample_that_reaches_a_known_root_needs_no_blank_line(end):
    result = folded((SAMPLE * 3).rstrip() + end)
    assert result.stdout == f"app;{STACK} 750\n" and not result.stderr


def test_a_nameless_root_does_not_show_that_the_last_sample_is_whole():
    sample = SAMPLE.rstrip() + "\n\t               0 [unknown] ([unknown])\n\n"
    result = folded((sample * 3).rstrip())
    assert result.stdout == f"app;[unknown];{STACK} 500\n" and "cut short" in result.stderr


def test_samples_without_call_graphs():
    line = "         my app  1234 100.000001:        250 cycles:  {:>16} {}\n"
    text = line.format("400030", "main+0x30 (/app)") * 2
    text += line.format("ffffffff81000010", "vfs_read+0x10 ([kernel.kallsyms])")
    assert folded(text).stdout == "my_app;main 500\nmy_app;vfs_read_[k] 250\n"


def test_samples_with_nothing_but_frames():
    lines = [f"{'400030':>16} {name} (/app)\n" for name in ("work", "main")]
    assert folded(f"\n\t{lines[1]}\n\n\t{lines[0]}\t{lines[1]}\n").stdout == "main 1\nmain;work 1\n"
    assert folded(f" {lines[0]} {lines[1]}").stdout == "main 1\nwork 1\n"


def test_one_of_several_events_is_read():
    text = SAMPLE + SAMPLE.replace("250 cycles:P", "7 instructions") + SAMPLE
    first = folded(text)
    assert first.stdout == f"app;{STACK} 500\n" and "not instructions" in first.stderr
    assert folded(text, "--event", "instructions").stdout == f"app;{STACK} 7\n"
    assert folded(text, "--event", "cycles").stdout == first.stdout
    assert "cycles:P, instructions" in folded(text, "--event", "cyc", status=1).stderr


def test_threads_modules_and_source_lines_are_kept(tmp_path):
    text = SAMPLE.replace("1234", "7/8").replace("app)\n", "app)\n  app.c:12\n") + SAMPLE
    assert folded(text, "--tid", "8", "--by", "pid").stdout == f"[pid:7];app;{STACK} 250\n"
    rows = lookback_json("report", "--input", "-", stdin=text)["functions"]
    assert {row["function"]: row["module"] for row in rows}["read"].endswith("libc.so.6")
    lookback("export", "--input", "-", "-o", tmp_path / "p.pb.gz", stdin=text)
    assert "main app.c:12" in pprof(tmp_path / "p.pb.gz", "-raw")


@pytest.mark.parametrize(
    "text, message",
    [
        (SAMPLE + "Warning: lost 3 chunks\n", "line 6:"),
        (SAMPLE + FRAMES, "line 6: a frame with no sample"),
        (HEADER + "\t400 f (/app)\n" * 5000, "line 4098: the stack is deeper"),
        ("PERFILE2h\0\0\0", "perf script -i"),
        (SAMPLE.replace("\n", "\r"), "CR alone"),
    ],
    ids=["stray line", "stray frame", "deep", "perf.data", "cr"],
)
def test_refusal_names_the_cause(text, message):
    assert message in folded(text, status=1).stderr


@pytest.fixture(scope="module", params=[["-g"], []], ids=["call graph", "flat"])
def recording(request, tmp_path_factory):
    """What the real perf recorded of a process with a space and a number in its name."""
    folder = tmp_path_factory.mktemp("perf")
    (folder / "my app 2").symlink_to(sys.executable)
    command = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-c", "1000000", "--sample-cpu"]
    command += [*request.param, "-o", "perf.data", "./my app 2", "-c", "sum(range(3_000_000))"]
    if subprocess.run(command, cwd=folder).returncode:
        pytest.skip("perf may not record here")
    return folder / "perf.data"


def perf_script(recording, *options):
    command = ["perf", "script", "-i", recording, *options]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "--header --ns --show-task-events --show-mmap-events",
        "-F +pid,+misc",
        "-F comm,tid,period,event,ip,sym,dso",
        "-F comm,pid,tid,cpu,period,ip,sym,symoff,dso",
        "-F comm,period,ip,sym,dso",
        "-F comm,pid,time,period,ip,sym,dso",
        "-F comm,tid,time,ip,sym,dso",
        "-F comm,ip,sym,dso",
        "-F ip,sym,dso",
    ],
)
def test_real_perf_gives_the_same_stacks_whatever_the_fields(recording, options):
    def stacks(*arguments):
        found = Counter()
        for line in folded(perf_script(recording, *arguments)).stdout.splitlines():
            stack, _, count = line.rpartition(" ")
            found[stack] += int(count)
        return found

    usual = stacks()
    assert sum(usual.values()) == 10**6 * len(perf_script(recording, "-F", "tid").split()) > 0
    assert any(stack.startswith("my_app_2;") for stack in usual)

    listed = options.startswith("-F") and "+" not in options
    expected = Counter()
    for stack, count in usual.items():
        stack = stack.partition(";")[2] if listed and "comm" not in options else stack
        expected[stack] += count // 10**6 if listed and "period" not in options else count
    assert stacks(*options.split()) == expected

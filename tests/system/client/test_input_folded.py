"""--input, with folded text."""

import subprocess

import pytest
from stores import cpu, lookback, lookback_json, thread, wait, window

CLEAN = "app;main;A 20\napp;main;A;B 50\napp;main;run loop;read_[k] 30\n"
NO_PROCESS = "main 5\nmain;A 20\nmain;A;B 50\n"


def zstd(data, *options):
    return subprocess.run(["zstd", *options], input=data, capture_output=True, check=True).stdout


@pytest.fixture
def read(tmp_path):
    def run(content, *options, command="folded", status=0):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return lookback(command, "--input", tmp_path / "in", *options, status=status)

    return run


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "joined files with boms": "".join("\ufeff" + line for line in CLEAN.splitlines(True)),
    "comments": "# taken in 2026\n" + CLEAN + "  # the end\n",
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\t\n\n"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(" 20", "\t20").replace(" 50", " \t 50"),
    "indented and padded": "  " + CLEAN.replace("\n", " \n  "),
    "decimals": CLEAN.replace(" 20", " 20.0").replace(" 50", " 5e1").replace(" 30", " 30."),
    "repeated fractions": CLEAN.replace(" 20", " 19.25") + "app;main;A 0.25\n" * 3,
    "repeated and unsorted": "app;main;A;B 49\n" + CLEAN.replace(" 50", " 1"),
    "zero counts": CLEAN + "app;main;never 0\n",
    "last semicolon": CLEAN.replace("B 50", "B; 50"),
    "prompts": "me@web1:~$ head -n 20 app.folded | tail -n 3\n" + CLEAN + "me@web1:~$ ",
    "fenced": f"```\n{CLEAN}```\n",
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "across many reads": "# padding\n" * 13_106 + CLEAN + "\n" * 300_000,
}


@pytest.mark.parametrize("name", SAVED)
def test_file_as_people_save_it_reads_as_the_clean_one(read, name):
    assert read(SAVED[name]).stdout == CLEAN


def test_zstd_in_several_frames_and_stdin(read):
    data = SAVED["across many reads"].encode()
    assert read(zstd(data[:131_070]) + zstd(data[131_070:])).stdout == CLEAN
    assert lookback("folded", "--input", "-", stdin=CLEAN).stdout == CLEAN


def test_several_inputs_merge(read, tmp_path):
    (tmp_path / "other").write_text("app 7 1.0: 5 cycles:\n\t1 A (/app)\n\t2 main (/app)\n")
    assert read(CLEAN, "--input", tmp_path / "other").stdout == CLEAN.replace("20", "25")


def test_own_output_reads_back_the_same(read, make_store):
    app, odd = thread("app"), thread("odd_[k]")
    store = make_store(
        window(
            0,
            cpu(app, "main;run_[j];step_[i];read_[k]", 10_000),
            cpu(odd, "[truncated];[omitted];[libx.so+0x1a40];Worker 2", 20_000),
            wait(app, "main;schedule_[k]", 48_210, "disk"),
            wait(app, "main;take", 7, "lock", waker=odd, waker_stack="main;give;wake_[k]"),
        )
    )
    text = lookback("folded", "--dir", store, "--kind", "wall", "--wakers").stdout
    assert text.count("\n") == 4 and ";--;" in text
    assert read(text, "--wakers").stdout == text
    for options in ["--kind", "cpu"], ["--kind", "offcpu"], ["--reason", "lock"]:
        expected = lookback("folded", "--dir", store, *options).stdout
        assert read(text, *options).stdout == expected != ""
    (file,) = store.glob("profiles/cpu/*.folded.zst")
    assert read(file.read_bytes()).stdout == lookback("folded", "--dir", store).stdout != ""


def test_other_tools_wakers_stay_as_they_are(read):
    text = "app;main;schedule;--;wake_[w];other_[w] 9\n"
    assert read(text, "--kind", "offcpu").stdout == text


@pytest.mark.parametrize(
    "text, functions",
    [
        (NO_PROCESS, {"main", "A", "B"}),
        ("A 20\nA;B 50\nC;D 30\n", {"A", "B", "C", "D"}),
        ("Main.run_[j];work_[j] 3\n", {"Main.run", "work"}),
        ("app;serve;work 3\n", {"serve", "work"}),
        ("main;_start;work 3\n", {"_start", "work"}),
    ],
)
def test_first_field_is_a_function_where_the_file_has_no_process_names(read, text, functions):
    assert read(text).stdout == text
    report = lookback_json("report", "--input", "-", stdin=text)
    assert {row["function"] for row in report["functions"]} == functions


def test_py_spys_samples_without_a_stack_are_kept(read):
    text = "serve (app.py:8);rank (app.py:5) 40\n 2\n"
    assert read(text).stdout == "[no stack] 2\nserve (app.py:8);rank (app.py:5) 40\n"
    report = lookback_json("report", "--input", "-", stdin=text)
    selves = {row["function"]: row["self"] for row in report["functions"]}
    assert selves == {"rank (app.py:5)": 40, "[no stack]": 2, "serve (app.py:8)": 0}


def test_mangled_names_are_those_of_the_daemon(read):
    text = "app;_ZN2db4scanEPKc;_RNvCs1234_6shapes4main_[i];_Zero 1\n"
    text += "app;db::scan;shapes::main_[i];_Zero 2\n"
    assert read(text).stdout == "app;db::scan;shapes::main_[i];_Zero 3\n"


def test_large_counts_are_exact(read):
    assert read("app;f 900719925474099301\napp;f 2\n").stdout == "app;f 900719925474099303\n"


def test_fractions_are_rounded_aloud_and_none_vanishes(read):
    result = read("app;f 10.6\napp;g 0.2\n")
    assert result.stdout == "app;f 11\napp;g 1\n" and "rounded" in result.stderr
    result = read("app;f 0.003\napp;g 0.001\n")
    assert result.stdout == "app;f 3000\napp;g 1000\n" and "multiplied" in result.stderr


def test_hostile_names_stay_one_frame(read):
    assert read(b"app;a\x1b[2Jb\x00c;\xff<b> 1\n").stdout == "app;a?[2Jb?c;?<b> 1\n"


def test_empty_file_is_an_empty_profile(read):
    assert read("").stdout == read("# nothing\n").stdout == ""


@pytest.mark.parametrize(
    "line", ["app;main", "app;main 1x", "app;main -3", "app;main 1,5", "app;f nan", ";; 3"]
)
def test_bad_line_is_named_by_number(read, line):
    result = read(f"# comment\n\napp;main 1\n{line}\napp;f 2\n", status=1)
    assert "in: line 4:" in result.stderr and not result.stdout


REFUSED = {
    "longer than the limit": "f" * 2**20 + " 1\n",
    "deeper than the limit": "app;" + "f;" * 4096 + "g 1\n",
    "add up to more": "app;f 600000000000000000\n" * 2,
    "limit of 10^18": "app;f 99999999999999999999999\n",
    "differential": "app;f 1 2\napp;g 3 4\n",
    "CR alone": CLEAN.replace("\n", "\r"),
    "iconv": CLEAN.encode("utf-16"),
    "zcat": b"\x1f\x8b\x08\x00",
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal_names_the_cause(read, message):
    assert message in read(REFUSED[message], status=1).stderr


def test_deepest_stack_is_read(read):
    text = "app;" + "f;" * 4094 + "g 1\n"
    assert read(text).stdout == text


def test_cut_and_damaged_zstd_are_refused(read):
    packed = zstd(CLEAN.encode())
    assert "cut short" in read(packed[:-6], status=1).stderr
    assert "damaged" in read(packed[:-1] + bytes([packed[-1] ^ 1]), status=1).stderr


def test_endless_and_oversized_input_is_refused_unread(read, tmp_path):
    assert "line 1: longer" in lookback("folded", "--input", "/dev/zero", status=1).stderr
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(5 * 2**30)
    assert "limit of 4" in lookback("folded", "--input", file.name, status=1).stderr
    frame_of_5_gib = b"\x28\xb5\x2f\xfd\xc0\x00" + (5 * 2**30).to_bytes(8, "little")
    assert "limit of 4" in read(frame_of_5_gib, status=1).stderr


def test_missing_file_and_folder(tmp_path):
    assert "No such file" in lookback("folded", "--input", tmp_path / "none", status=1).stderr
    assert "--dir" in lookback("folded", "--input", tmp_path, status=1).stderr

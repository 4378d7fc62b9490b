"""Runtimes that have no walker: an answer says what would name their functions."""

import pytest
from recorder import wait_until
from weights import weight

ERLANG = [
    "-noshell",
    "-eval",
    'io:format("~n"), (fun Spin() -> lists:sort(lists:seq(9999, 1, -1)), Spin() end)().',
]


def said_of(recorder, process, pattern=""):
    """Once it has had 0.3 s of CPU time in stacks that match."""
    selection = f"--pid={process.pid}"
    wait_until(lambda: weight(recorder.folded(selection), pattern) > 300_000, "it has run")
    return recorder.ask("report", "--last=1h", selection).stderr


@pytest.mark.parametrize(
    "command, remedy",
    [
        (["perl", "-e", '$| = 1; print "\\n"; @a = sort 1..999 while 1'], "perl -d:NYTProf"),
        pytest.param(
            ["luajit", "-e", "print() io.flush() while true do tostring(os.clock()) end"],
            "luajit -jp",
            marks=pytest.mark.slow,
        ),
        pytest.param(["erl", *ERLANG], "+JPperf map", marks=pytest.mark.slow),
    ],
    ids=["perl", "luajit", "erlang"],
)
def test_the_hint_says_what_would_help(recorder, serve, command, remedy):
    said = said_of(recorder, serve(*command))
    assert remedy in said and "debug symbols" not in said
    assert "only native frames" not in recorder.query("status")


@pytest.mark.slow
def test_erlang_that_follows_the_hint_has_names_and_no_hint(recorder, serve):
    process = serve("env", "ERL_FLAGS=+JPperf map", "erl", *ERLANG)
    assert "perf map" not in said_of(recorder, process, r";\$lists:\w+/\d_\[j\]")


def test_a_runtime_with_next_to_no_weight_has_no_hint(recorder, serve):
    perl = serve("perl", "-e", '$| = 1; print "\\n"; <STDIN>; 1 for 1..2e5; print "\\n"; <STDIN>')
    perl.communicate("\n\n")
    alone = f"--pid={perl.pid}"
    assert "NYTProf" in recorder.ask("report", "--last=1h", alone).stderr
    other = recorder.cgroup.start(["sha256sum", "/dev/zero"])
    both = [alone, f"--pid={other.pid}"]
    least = 101 * weight(recorder.folded(alone))
    wait_until(lambda: weight(recorder.folded(*both)) > least, "Perl has under a hundredth")
    other.kill()
    assert "NYTProf" not in recorder.ask("report", "--last=1h", *both).stderr

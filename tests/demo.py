"""Records a few seconds of real programs, then asks what an operator would."""

import shlex
import subprocess
import sys
from pathlib import Path

from paths import BUILD, LOOKBACK, ROOT
from recorder import Recorder

SECONDS = 10
FLAME_GRAPH = BUILD / "demo.html"

# Four threads queue for one lock, whose holder commits to a database on disk.
LEDGER = """
import sqlite3, sys, threading
database = sqlite3.connect(sys.argv[1], check_same_thread=False)
database.execute("create table entries (amount)")
lock = threading.Lock()

def post_entries():
    while True:
        with lock, database:
            database.execute("insert into entries values (1)")

for _ in range(4):
    threading.Thread(target=post_entries).start()
"""


def workload_run(recorder: Recorder) -> None:
    ledger = recorder.folder / "ledger"
    ledger.symlink_to(sys.executable)
    ledger.with_suffix(".py").write_text(LEDGER)
    commands = [
        f"{ledger} {ledger}.py {ledger}.db",
        r"while :; do cat /usr/include/*.h; done | perl -ne '$words{lc $_}++ for /\w+/g'",
        "while :; do gcc -O2 -D_GNU_SOURCE -Idaemon -S -o /dev/null daemon/base/units.c; done",
    ]
    for job in [
        recorder.cgroup.start(["timeout", str(SECONDS), "sh", "-c", command], cwd=ROOT)
        for command in commands
    ]:
        job.wait()


def show(recorder: Recorder, question: str, *words: str | Path) -> None:
    print(f"\n# {question}\n$ {shlex.join(['lookback', *map(str, words)])}", flush=True)
    subprocess.run([LOOKBACK, *words, "--socket", recorder.socket], check=True)


def main() -> None:
    with Recorder(window="2s") as recorder:
        print(f"Recording perl, gcc and a Python program with a contended lock for {SECONDS} s...")
        workload_run(recorder)
        show(recorder, "Who was busy?", "top", "--limit", "6")
        show(recorder, "In which functions?", "report", "--limit", "12")
        show(recorder, "What was the ledger waiting for?", "why", "--comm", "ledger")
        show(recorder, "All of it, to explore", "flame", "--kind", "wall", "-o", FLAME_GRAPH)
        print(f"\nOpen {FLAME_GRAPH.as_uri()} in a browser.")


if __name__ == "__main__":
    main()

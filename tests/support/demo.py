"""Stages a small incident with real programs, then asks what an operator would."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

from paths import BUILD, LOOKBACK, PROGRAMS, ROOT
from recorder import Recorder

CALM_S, BUILD_S = 6, 4
FLAME_GRAPH = BUILD / "demo.html"

STORY = f"""
Recording {2 * CALM_S + BUILD_S} s of unmodified programs that have no frame pointers:
  invoices  a Python job that runs now and then
  shop      a C service that is stuck and slow
  gcc       a build, which someone starts halfway"""

INVOICES = """
import decimal, json, time

def add_tax(line):
    return str(decimal.Decimal(line["price"]) * line["count"] * decimal.Decimal("1.19"))

def render_invoice(order):
    return json.dumps([{**line, "total": add_tax(line)} for line in order], indent=2)

while True:
    for _ in range(100):
        render_invoice([{"price": "9.99", "count": count} for count in range(50)])
    time.sleep(0.1)
"""
COMPILE = (
    "while :; do gcc -O2 -D_GNU_SOURCE -Idaemon/lib -S -o /dev/null daemon/lib/base/units.c; done"
)


def incident_stage(recorder: Recorder) -> None:
    cgroup, invoices = recorder.cgroup, recorder.folder / "invoices"
    invoices.symlink_to(sys.executable)
    invoices.with_suffix(".py").write_text(INVOICES)
    cgroup.start([invoices, invoices.with_suffix(".py")])
    cgroup.start([PROGRAMS / "shop", recorder.folder / "journal"], stdout=subprocess.DEVNULL)
    time.sleep(CALM_S)
    cgroup.start(["timeout", str(BUILD_S), "sh", "-c", COMPILE], cwd=ROOT).wait()
    time.sleep(CALM_S)


def show(recorder: Recorder, question: str, *words: str | Path) -> None:
    bold, plain = ("\033[1m", "\033[0m") if sys.stdout.isatty() else ("", "")
    print(f"\n\n{bold}# {question}\n$ {shlex.join(['lookback', *map(str, words)])}{plain}")
    sys.stdout.flush()
    subprocess.run([LOOKBACK, *words, "--socket", recorder.socket], check=True)


def main() -> None:
    with Recorder(window="1s") as recorder:
        print(STORY, flush=True)
        incident_stage(recorder)
        show(recorder, "When was it busy, and with what?", "timeline", "--peaks", "1")
        show(recorder, "Who ran, and who waited?", "top", "--last", "5m", "--limit", "4")
        show(recorder, "Where did the CPU time go?", "report", "--limit", "10")
        show(recorder, "What is wrong with the shop?", "why", "--comm", "shop", "--limit", "2")
        show(recorder, "All of it, to explore", "flame", "--kind", "wall", "-o", FLAME_GRAPH)
        print(f"\nOpen {FLAME_GRAPH.as_uri()} in a browser.")


if __name__ == "__main__":
    main()

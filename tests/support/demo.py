"""Stages a small incident with real programs, then asks what an operator would."""

import json
import shlex
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

from paths import BUILD, LOOKBACK, PROGRAMS, ROOT
from recorder import Recorder
from servers import free_port

CALM_S, BUILD_S = 6, 4
FLAME_GRAPH = BUILD / "demo.html"

STORY = f"""
Recording {2 * CALM_S + BUILD_S} s of unmodified programs that have no frame pointers:
  checkout  a Python web service under steady traffic, which gets one huge order
  shop      a C service that is stuck and slow
  gcc       a build, which someone starts halfway"""

CHECKOUT = """
import asyncio, decimal, json, sys

def add_tax(line):
    return str(decimal.Decimal(line["price"]) * line["count"] * decimal.Decimal("1.19"))

def render_invoice(lines):
    order = [{"price": "9.99", "count": count} for count in range(lines)]
    return json.dumps([{**line, "total": add_tax(line)} for line in order], indent=2)

async def serve(reader, writer):
    while request := await reader.readline():
        writer.write(b"%d\\n" % len(render_invoice(int(request))))

async def main():
    await (await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]))).serve_forever()

asyncio.run(main())
"""
CUSTOMERS = """
import socket, sys, time

def place_order(connection, lines):
    connection.sendall(b"%d\\n" % lines)
    connection.recv(64)

time.sleep(1)
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
for number in range(10**9):
    place_order(connection, 100_000 if number == 400 else 50)
    time.sleep(0.008)
"""
COMPILE = (
    "while :; do gcc -O2 -D_GNU_SOURCE -Idaemon/lib -S -o /dev/null daemon/lib/base/units.c; done"
)


def script_start(recorder: Recorder, name: str, source: str, port: int) -> None:
    """Under its own name, as an installed service has."""
    program = recorder.folder / name
    program.symlink_to(sys.executable)
    program.with_suffix(".py").write_text(source)
    recorder.cgroup.start([program, program.with_suffix(".py"), str(port)])


def incident_stage(recorder: Recorder) -> None:
    cgroup, port = recorder.cgroup, free_port()
    script_start(recorder, "checkout", CHECKOUT, port)
    script_start(recorder, "customers", CUSTOMERS, port)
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
        show(recorder, "What stalled?", "stalls", "--comm", "checkout,customers", "--limit", "5")
        worst = recorder.query("stalls", "--comm=customers", "--limit=1", "--json")
        for stall in json.loads(worst)["stalls"]:
            at = datetime.fromtimestamp(stall["start_ns"] / 1e9).time().isoformat("milliseconds")
            show(recorder, "Why did the customers wait?", "why", "--at", at, "--comm", "customers")
        show(recorder, "When was it busy, and with what?", "timeline", "--peaks", "1")
        show(recorder, "Who ran, and who waited?", "top", "--last", "5m", "--limit", "4")
        show(recorder, "Where did the CPU time go?", "report", "--limit", "10")
        show(recorder, "What is wrong with the shop?", "why", "--comm", "shop", "--limit", "2")
        show(recorder, "All of it, to explore", "flame", "--kind", "wall", "-o", FLAME_GRAPH)
        print(f"\nOpen {FLAME_GRAPH.as_uri()} in a browser.")


if __name__ == "__main__":
    main()

"""How many planted faults `lookback stalls` lists with the right cause, at default settings, and
what it lists while all is quiet; then how many incidents of processes are answered rightly."""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from drill_judge import FALSE, MISSED, RIGHT, describe, judge, span
from drills import KINDS, Stage, Truth
from measure import Series, finish, table, target
from paths import LOOKBACK
from process_drills import INCIDENTS, run_process_drills
from recorder import Recorder


def record(folder, options):
    with Recorder() as recorder, Stage(recorder, runtimes=True) as stage:
        if refused := set(options.kind or KINDS) - set(stage.kinds):
            print(f"This host does not allow: {', '.join(sorted(refused))}")
        kinds = [name for name in options.kind or KINDS if name not in refused]
        truth = stage.run(options.seed, options.count if kinds else 0, kinds, quiet_s=options.quiet)
        recorder.stop()
        shutil.copytree(recorder.state_dir, folder / "store")
        truth.save(folder / "truth.json")


def row(name, verdicts):
    """The errors are those of the right faults, against the times that their victims logged."""
    right = [verdict for verdict in verdicts if verdict.outcome == RIGHT]
    starts, ends = Series([]), Series([])
    for verdict in right:
        listed_starts, listed_ends = zip(*map(span, verdict.lines))
        starts.values.append(abs(min(listed_starts) - verdict.fault.start_ns) / 1e6)
        ends.values.append(abs(max(listed_ends) - verdict.fault.end_ns) / 1e6)
    outcomes = [verdict.outcome for verdict in verdicts]
    return [
        name,
        *(outcomes.count(outcome) for outcome in (RIGHT, MISSED, FALSE)),
        sum(len(verdict.lines) > 1 for verdict in verdicts),
        *(f"{errors.median:.0f} ms" if right else "" for errors in (starts, ends)),
    ]


def report(folder):
    truth = Truth.load(folder / "truth.json")
    command = [LOOKBACK, "stalls", f"--dir={folder / 'store'}", "--json", *truth.range]
    judgement = judge(truth, json.loads(subprocess.check_output(command))["stalls"])
    verdicts = judgement.verdicts
    for verdict in verdicts:
        if verdict.outcome != RIGHT:
            print(verdict.details())
    for line in judgement.stray:
        print(f"matches nothing: {describe(line)}")
    for line in judgement.unplanned:
        print(f"logged, but not planted: {describe(line)}")

    by_kind = {name: [v for v in verdicts if v.fault.kind == name] for name in KINDS}
    header = ["fault", RIGHT, MISSED, FALSE, "in several lines", "start is off by", "end is off by"]
    rows = [row(name, some) for name, some in by_kind.items() if some] + [row("all", verdicts)]
    table(f"Drills, in {(truth.quiet_ns - truth.start_ns) / 1e9:.0f} s", header, rows)

    print(f"Lines for stalls that were logged, but not planted: {len(judgement.unplanned)}")
    outcomes = [verdict.outcome for verdict in verdicts]
    if outcomes:
        target("faults right", 100 * outcomes.count(RIGHT) / len(outcomes), at_least=95, unit="%")
    target("faults with a false cause", outcomes.count(FALSE), at_most=0)
    quiet = sum(line["start_ns"] >= truth.quiet_ns for line in judgement.stray)
    target("lines among the faults that match nothing", len(judgement.stray) - quiet, at_most=0)
    target(f"lines in {(truth.end_ns - truth.quiet_ns) / 1e9:.0f} quiet seconds", quiet, at_most=0)


def report_incidents(outcomes):
    for name, problem in outcomes:
        if problem:
            print(f"wrong: {name}: {problem}")
    rows = [
        [name, *(sum(n == name and bool(p) == wrong for n, p in outcomes) for wrong in (0, 1))]
        for name in INCIDENTS
    ]
    table("Incidents of processes", ["incident", RIGHT, "wrong"], rows)
    target("incidents with a wrong answer", sum(row[2] for row in rows), at_most=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=100, help="faults to plant")
    parser.add_argument("--incidents", type=int, default=20, help="of processes, to plant")
    parser.add_argument("--quiet", type=float, default=600, metavar="SECONDS")
    parser.add_argument("--kind", action="append", choices=KINDS, help="plant only these")
    folders = parser.add_mutually_exclusive_group()
    folders.add_argument("--keep", type=Path, metavar="DIR", help="for the store and the truth")
    folders.add_argument("--judge", type=Path, metavar="DIR", help="judge what --keep has kept")
    options = parser.parse_args()
    if options.keep and (options.keep / "store").exists():
        parser.error(f"{options.keep} has a recording already")

    with tempfile.TemporaryDirectory() as temporary:
        folder = options.judge or options.keep or Path(temporary)
        if not options.judge:
            record(folder, options)
        report(folder)
    if options.incidents and not (options.judge or options.kind):
        report_incidents(run_process_drills(options.seed, options.incidents))
    finish()


if __name__ == "__main__":
    main()

"""Units and containers, from cgroups named as systemd and each runtime name them. Every process has
exited, and its cgroup is gone, before the daemon hears of it."""

import hashlib
import json
import os
import re
import signal
import sys
from collections import defaultdict

import pytest
from recorder import Recorder
from weights import weight

SPIN = "import time\nend = time.process_time() + 0.04\nwhile time.process_time() < end: pass"
POD = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0a1b_2c3d.slice"

# A cgroup, and its unit. One with {id} outside a conmon is a container's.
CGROUPS = {
    "service": ("system.slice/nginx.service", "nginx.service"),
    "template": ("system.slice/system-pg.slice/pg@15-main.service", "pg@15-main.service"),
    "below_a_service": ("system.slice/udev.service/workers", "udev.service"),
    "user_service": ("user.slice/user@1000.service/app.slice/sync.service", "sync.service"),
    "no_unit": ("batch", "none"),
    "docker": ("system.slice/docker-{id}.scope", "docker-{id}.scope"),
    "docker_cgroupfs": ("docker/{id}", "none"),
    "containerd": (POD + "/cri-containerd-{id}.scope", "cri-containerd-{id}.scope"),
    "containerd_cgroupfs": ("kubepods/besteffort/pod0a1b-2c3d/{id}", "none"),
    "crio": (POD + "/crio-{id}.scope/container", "crio-{id}.scope"),
    "podman": ("machine.slice/libpod-{id}.scope/container", "libpod-{id}.scope"),
    "conmon": ("machine.slice/libpod-conmon-{id}.scope", "libpod-conmon-{id}.scope"),
}


def id_of(case):
    return hashlib.sha256(case.encode()).hexdigest()


def container_of(case):
    return id_of(case) if "{id}" in CGROUPS[case][0] and case != "conmon" else "none"


def unit_of(case):
    return CGROUPS[case][1].format(id=id_of(case))


def run_in(recorder, *cgroups):
    """One process spins in each in turn. Returns its pid."""
    folders = [recorder.cgroup.path / cgroup for cgroup in cgroups]
    script = ""
    for folder in folders:
        folder.mkdir(parents=True)
        script += f"with open('{folder}/cgroup.procs', 'w') as procs: procs.write('0')\n{SPIN}\n"
    process = recorder.cgroup.start([sys.executable, "-IS", "-c", script])
    assert process.wait() == 0
    for folder in folders:
        folder.rmdir()
    return str(process.pid)


@pytest.fixture(scope="module")
def recording():
    with Recorder(window="1s", frequency=499) as recorder:
        os.kill(recorder.pid, signal.SIGSTOP)
        try:
            pids = {
                case: run_in(recorder, path.format(id=id_of(case)))
                for case, (path, _) in CGROUPS.items()
            }
            pids["moved"] = run_in(recorder, "before.service", "after.service")
        finally:
            os.kill(recorder.pid, signal.SIGCONT)
        recorder.settle()
        recorder.stop()
        yield recorder, pids


def labels_of(stack):
    return re.findall(r"\[(?:pid|unit|container):([^;]*)\];", stack)


def selected(recording, *words):
    recorder, pids = recording
    found = {labels_of(stack)[0] for stack in recorder.folded("--by=pid", *words)}
    return {case for case, pid in pids.items() if pid in found}


def test_each_process_has_its_unit_and_container(recording):
    recorder, pids = recording
    labels = defaultdict(set)
    for stack in recorder.folded("--by=pid,unit,container"):
        pid, unit, container = labels_of(stack)
        labels[pid].add((unit, container))
    # Each started in the test's own cgroup, which has neither.
    for case in CGROUPS:
        assert labels[pids[case]] | {("none", "none")} == {
            ("none", "none"),
            (unit_of(case), container_of(case)),
        }, case


@pytest.mark.parametrize(
    "words, cases",
    [
        ("--unit=nginx.service", "service"),
        ("--unit=nginx,udev", "service below_a_service"),
        ("--unit=pg@*", "template"),
        ("--unit=libpod-*", "podman conmon"),
        ("--unit=user@1000", ""),
        (f"--container={id_of('crio')}", "crio"),
        (f"--container={id_of('docker')[:12]},{id_of('podman')[:4]}", "docker podman"),
        (f"--container={id_of('conmon')}", ""),
        (f"--container={id_of('docker')} --unit=nginx", ""),
        ("--cgroup=/*/kubepods.slice", "containerd crio"),
    ],
    ids=lambda value: value[:24],
)
def test_selection(recording, words, cases):
    assert selected(recording, *words.split()) == set(cases.split())


def test_process_that_moves_is_counted_where_it_was_at_the_time(recording):
    recorder, pids = recording
    stacks = recorder.folded("--by=unit", f"--pid={pids['moved']}", "--count=samples")
    for unit in "before", "after":
        assert weight(stacks, rf"^\[unit:{unit}\.service\];") >= 10


@pytest.mark.parametrize("label, text_of", [("unit", unit_of), ("container", container_of)])
@pytest.mark.parametrize("command, rows", [("report", "groups"), ("top", "rows")])
def test_tables_have_a_row_for_each(recording, command, rows, label, text_of):
    answer = json.loads(recording[0].query(command, "--last=1d", f"--by={label}", "--json"))
    assert {*map(text_of, CGROUPS)} - {"none"} <= {row[label] for row in answer[rows]}

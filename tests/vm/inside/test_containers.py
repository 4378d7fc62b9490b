"""The names of containers and pods: from a real podman, and from files as other runtimes keep them.
Only for a guest."""

import contextlib
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from recorder import Cgroup, wait_until

pytestmark = pytest.mark.in_guests

assert os.environ.get("LOOKBACK_GUEST") and os.environ.get("LOOKBACK_WHOLE_HOST")

# A guest has no systemd, and its root is an overlay, which cannot hold another's layers.
PODMAN = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=none", "--runtime=crun"]
STORAGE = Path("/var/lib/containers")


def containers(recorder, *selection):
    rows = json.loads(recorder.query("top", "--by=container", "--json", *selection))["rows"]
    return {row["container"]: row for row in rows if row["container"]}


@pytest.fixture
def podman(tmp_path):
    def run(*words):
        return subprocess.check_output([*PODMAN, *words], text=True).strip()

    STORAGE.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", STORAGE], check=True)
    with tarfile.open(tmp_path / "image.tar", "w") as image:
        image.add(os.path.realpath(shutil.which("busybox")), "sleep")
    run("import", "--quiet", tmp_path / "image.tar", "tiny")
    yield run
    subprocess.run(["umount", "--lazy", STORAGE], check=True)


def test_a_podman_container_has_its_name(recorder, podman):
    identity = podman("run", "--detach", "--name=shop-db", "--network=none", "tiny", "/sleep", "1d")
    (procs,) = Path("/sys/fs/cgroup").glob(f"*/libpod-{identity}/cgroup.procs")
    recorder.await_window_end()
    for pattern in "shop-db", "shop-*", identity[:12]:
        found = containers(recorder, f"--container={pattern}")
        assert {key: row["container_name"] for key, row in found.items()} == {identity: "shop-db"}
    assert "shop-db" in recorder.query("report", "--by=container", "--kind=wall")
    misspelt = recorder.ask("top", "--container=shop-bd").stderr
    assert "no container matches; the range has " in misspelt and "shop-db" in misspelt

    procs.with_name("cgroup.kill").write_text("1")
    wait_until(
        lambda: "was killed" in recorder.query("events", "--container=shop-db"), "it has ended"
    )


CONTAINERD = "/run/containerd/io.containerd.runtime.v2.task/k8s.io/{}/config.json"
SANDBOX = {"io.kubernetes.cri.sandbox-name": "web-0", "io.kubernetes.cri.sandbox-namespace": "shop"}
# A file's path and its content, and the container's name and pod.
FILES = [
    ("/var/log/containers/web-0_shop_side-car-{}.log", None, "side-car", "shop/web-0"),
    (CONTAINERD, {"annotations": SANDBOX}, "POD", "shop/web-0"),
    ("/var/lib/docker/containers/{}/config.v2.json", {"Name": "/cache"}, "cache", None),
    ("/var/lib/docker/containers/{}/config.v2.json", ["damaged"], "its-hostname", None),
]


def test_other_runtimes_files_give_names_and_the_hostname_is_the_fallback(recorder):
    expected = {}
    with contextlib.closing(Cgroup(recorder.cgroup)) as parent:
        for number, (pattern, content, name, pod) in enumerate(FILES):
            identity = f"{number + 10:x}" * 64
            (path := Path(pattern.format(identity))).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(content))
            (cgroup := parent.path / f"docker-{identity}.scope").mkdir()
            script = f"hostname its-hostname; echo $$ >{cgroup}/cgroup.procs; echo; read line"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            assert parent.start(["unshare", "--uts", "sh", "-c", script], **pipes).stdout.readline()
            expected[identity] = name, pod
        found = containers(recorder, f"--cgroup={parent.name}")
        assert {
            key: (row["container_name"], row.get("pod")) for key, row in found.items()
        } == expected
        for pattern in "web-0", "shop/*":
            assert len(containers(recorder, f"--pod={pattern}")) == 2
        assert "shop/web-0" in recorder.query("top", "--by=pod")
        assert "web-0/side-car" in recorder.query("top", "--by=container")

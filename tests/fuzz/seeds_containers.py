"""What kubelet, containerd, Docker and podman keep of a container whose id is "1d"."""

import json
from pathlib import Path

PREFIX = "io.kubernetes.cri."
FILES = [
    {"annotations": {f"{PREFIX}container-name": "web", f"{PREFIX}sandbox-name": "shop-0"}},
    {"Name": "/web", "Config": {"Labels": {"io.kubernetes.pod.name": "shop-0"}}},
    [{"id": "2e", "names": ["other"]}, {"id": "1d", "names": ["web"]}],
]


def write_seeds(folder: Path, build: Path) -> None:
    for number, content in enumerate(FILES):
        (folder / str(number)).write_text(json.dumps(content))
    (folder / "logs").write_text("a_b_c-2e.log\0shop-0_default_web-1d.log\0")

"""Checks that every #include follows the direction of the folders. `./dev lint` runs it.

The order is that of the table of folders in docs/architecture.md, so the two cannot differ.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What a part may include of another.
SHARED = {"bpf": (), "daemon": ("bpf/abi/",), "client": ("daemon/lib/",)}
INCLUDE_PATH = ("", "daemon/lib/", "daemon/")


def faults(root: Path) -> Iterator[str]:
    manual = (root / "docs/architecture.md").read_text()
    order = re.findall(rf"^\| `((?:{'|'.join(SHARED)})/[a-z/]*)` \|", manual, re.MULTILINE)

    def rank(path: str) -> int | None:
        """The row of the nearest folder. That of a part stands only for the files right in it."""
        rows = [row for row in order if path.startswith(row) and row.count("/") > 1]
        row = max(rows, key=len, default=f"{Path(path).parent}/")
        return order.index(row) if row in order else None

    for part, shared in SHARED.items():
        for file in sorted((root / part).rglob("*.[ch]")):
            source = str(file.relative_to(root))
            if "node_modules" in file.parts:
                continue
            if (own := rank(source)) is None:
                yield f"{source}: its folder is not in docs/architecture.md"
                continue
            for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
                # One that is nowhere is made by the build.
                for header in (p + name for p in INCLUDE_PATH if (root / (p + name)).exists()):
                    within = header.startswith(f"{part}/") and (rank(header) or 0) <= own
                    if not within and not header.startswith(shared):
                        yield f"{source}: may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)

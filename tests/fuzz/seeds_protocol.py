"""Conversations on the socket, and replies."""

import json
from pathlib import Path

NEXT = {"request": "next"}
SEEDS: dict[str, list[object]] = {
    "status": [{"request": "status"}],
    "all": [{"request": "query"}, NEXT, NEXT],
    "past": [{"request": "query", "since_ns": 1, "until_ns": 3 * 10**9, "parts": ["cpu"]}, NEXT],
    "parts": [{"request": "query", "parts": ["offcpu", "faults", "counters"]}, NEXT],
    "stacks": [{"request": "stacks"}, NEXT],
    "files": [{"files": [{"name": "a"}, {"name": "b", "errno": 74}], "more": False}],
    "error": [{"error": "busy", "message": "try again"}],
}


def write_seeds(folder: Path, build: Path) -> None:
    for name, messages in SEEDS.items():
        lines = ['{"version":1,' + json.dumps(message)[1:] + "\n" for message in messages]
        (folder / name).write_text("".join(lines))

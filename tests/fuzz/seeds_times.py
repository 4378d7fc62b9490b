"""A time in each kind of spelling."""

from pathlib import Path

SEEDS = [
    "3:43:21.5\u202fPM CET",
    "yesterday 14:05",
    "Feb 29 03:43:21",
    "Tue Dec 29 03:43:21 UTC 2026",
    "[29/Dec/2026:03:43:21 +0000]",
    "2026-10-25 02:30:00,250 GMT+1 (Berlin)",
    "20261229T034321Z",
    "01/02/2026",
    "1798515801000",
    "@1798515801.25",
    "now-15m",
    "1h30m ago",
]


def write_seeds(folder: Path, build: Path) -> None:
    for number, text in enumerate(SEEDS):
        (folder / str(number)).write_text(text)

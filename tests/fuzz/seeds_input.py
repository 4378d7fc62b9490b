"""Folded text and perf script text, with each of their features."""

import subprocess
from pathlib import Path

FRAMES = (
    "\tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])\n  read.c:12\n"
    "\t400 La/B;::f(I)V->La/C;::g (/tmp/perf-12.map)\n\t400 [unknown] (/app (deleted))\n\n"
)
SEEDS = {
    "folded": "\ufeff# note\r\napp;main;run_[j];read_[k] 20\r\napp;[truncated];f\t0.5\nmain 1e3\n",
    "waits": "app;main;[wait:lock];--;wake_[w];main_[w];other_[w] 7\napp;f 1 2\n",
    "perf": f"java 1/2 [001] 1.5:  250 cycles:u: \n{FRAMES}app 3 2.5: page-faults: \n{FRAMES}",
    "untimed": f"my app  1234        250 cycles: \n{FRAMES}",
    "pasted": "me@a:~$ perf script\n1 g (/a)\n\na 1\u00a01.0: e:\n"
    "2 T<i (i)>::operator()(i) (/a)\n```",
    "mangled": "a;_ZN4TaskIFiiiEE3runEv@plt;_RINvCs1_6shapes7longestyEB2_ 1\n 2\n",
    "flat": "     app  1234 1.0:        250 cycles:            400030 main+0x30 (/app)\n",
}


def write_seeds(folder: Path, build: Path) -> None:
    for name, text in SEEDS.items():
        (folder / name).write_text(text)
    subprocess.run(["zstd", "-q", folder / "folded"], check=True)

"""Hides the system's debug files, which hosts in production lack, from a test run.

Importing `recorder` hides them from this process and from all that it starts. A test that is about
them runs inside `with system_debug_files():`, or uses the pytest fixture `with_system_debug_files`.
"""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path
from typing import Iterator

FOLDER = Path("/usr/lib/debug")
COVER = "lookback-cover"
CLONE_NEWNS = 0x20000

hidden = False


def cover() -> None:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "ro,mode=755", COVER, FOLDER], check=True)


def hide_system_debug_files() -> None:
    """Moves the calling thread to a mount namespace of its own, where the folder is empty.

    Only root can do that, and only root can record.
    """
    global hidden
    # A pytest worker starts under its parent's cover, and needs one that it can lift by itself.
    inherited = f"{COVER} {FOLDER} " in Path("/proc/self/mounts").read_text()
    if os.geteuid() != 0 or not (inherited or any(FOLDER.glob("*"))):
        return
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), f"cannot make a mount namespace to hide {FOLDER}")
    subprocess.run(["mount", "--make-rslave", "/"], check=True)
    if not inherited:
        cover()
    hidden = True


@contextlib.contextmanager
def system_debug_files() -> Iterator[None]:
    """Shows them again. A daemon keeps the names that it has read, so start it in here too."""
    if hidden:
        subprocess.run(["umount", "--lazy", FOLDER], check=True)
    try:
        yield
    finally:
        if hidden:
            cover()

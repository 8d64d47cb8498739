"""Keeps hold of processes that leave their parent or its group, as daemons do. Only Linux can."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def kill_descendants(ancestors: set[int]) -> None:
    if not ancestors:
        return
    parents = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has just ended
            parents[int(folder.name)] = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
    generation = ancestors
    while generation := {pid for pid, parent in parents.items() if parent in generation}:
        for pid in generation:
            del parents[pid]
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)

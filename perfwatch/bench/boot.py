"""Starts measured code: `python boot.py LENT server FD [PRELOAD...]`, `worker FD` or `once FOLDER`.

Inside a wrapper, a server is given the name of a socket in place of a descriptor.

LENT maps a few packages to their folders in perfwatch's own environment. Nothing else of that
environment becomes importable, so the measured project keeps its own numpy and torch.
"""

from __future__ import annotations

import json
import socket
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class _Lender:
    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _descriptor(contact: str) -> int:
    if contact.isdigit():
        return int(contact)
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(contact)
    return connection.detach()


def main() -> None:
    if sys.path[0] == str(Path(__file__).resolve().parent):
        del sys.path[0]
    lent, role, contact, *preload = sys.argv[1:]
    sys.meta_path.insert(0, _Lender(json.loads(lent)))
    from perfwatch.bench.workers import forkserver, once, worker

    if role == "server":
        forkserver.serve(_descriptor(contact), preload, [sys.executable, __file__, lent, "worker"])
    elif role == "once":
        once.serve(Path(contact))
    else:
        worker.serve(int(contact))


if __name__ == "__main__":
    main()

"""Reaches a fork server in a container, which inherits no descriptor and has process ids of its own."""

import os
import select
import socket
import struct
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from perfwatch.errors import PerfwatchError

POLL_SECONDS = 0.1
_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class Rendezvous:
    """A socket in a folder that both can see. Descriptors can be sent over it, across any namespace."""

    def __init__(self, folder: Path) -> None:
        self.name = f"{uuid.uuid4().hex[:12]}.socket"
        self._path = folder / self.name
        self._listener = socket.socket(socket.AF_UNIX)
        opened = os.open(folder, os.O_RDONLY)
        try:
            self._listener.bind(f"/proc/self/fd/{opened}/{self.name}")  # an address holds only 107 bytes
        finally:
            os.close(opened)
        self._listener.listen()

    def accept(self, is_coming: Callable[[], bool], timeout: float) -> int:
        """Raises EOFError if nobody comes."""
        deadline = time.monotonic() + timeout
        while not _is_readable(self._listener, POLL_SECONDS):
            if not is_coming() or time.monotonic() > deadline:
                raise EOFError
        return self._listener.accept()[0].detach()

    def close(self) -> None:
        self._listener.close()
        self._path.unlink(missing_ok=True)


def ask_for_senders(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)


def sender_of_greeting(connection: socket.socket, timeout: float) -> int:
    """Its id as this process and NVML know it: the kernel translates those that come with a message."""
    if not _is_readable(connection, timeout):
        raise EOFError
    _, attached, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
    pid: int = _CREDENTIALS.unpack(attached[0][2])[0] if attached else 0
    if pid == 0:
        raise PerfwatchError(
            "the wrapper's processes cannot be seen from here, so they could not be paused between turns. "
            "If perfwatch is in a container too, give both one pid namespace"
        )
    try:
        os.kill(pid, 0)
    except PermissionError:
        raise PerfwatchError(
            "the wrapper's processes are another user's, so they could not be paused between turns. "
            "Have it run them as yours, as with `docker run --user {uid}:{gid}`"
        ) from None
    return pid


def _is_readable(connection: socket.socket, timeout: float) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(timeout * 1000))

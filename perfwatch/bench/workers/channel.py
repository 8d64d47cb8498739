"""JSON messages over a Unix socket. Not pickle: measured code is not trusted to run code in its parent."""

from __future__ import annotations

import json
import os
from multiprocessing.connection import Connection
from typing import Any

LARGEST_MESSAGE = 64 * 2**20
VALUE = ""  # the key of a case's own time or value among its samples; no metric can have this name


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.connection: Any = Connection(descriptor)

    def send(self, message: dict[str, Any]) -> None:
        self.connection.send_bytes(json.dumps(message).encode())

    def receive(self) -> dict[str, Any]:
        """Raises EOFError or OSError when the other end has gone."""
        message: dict[str, Any] = json.loads(self.connection.recv_bytes(LARGEST_MESSAGE))
        return message

    def has_message(self, timeout: float) -> bool:
        return bool(self.connection.poll(timeout))

    def close(self) -> None:
        self.connection.close()

"""Takes the body out of an HTTP/1.1 reply, in whatever pieces that arrives."""

from __future__ import annotations

import re

LONGEST_HEAD = 2**16
_STATUS = re.compile(rb"HTTP/1\.[01] ([2-5]\d\d)\b")
_CHUNKED = re.compile(rb"^transfer-encoding:.*chunked", re.IGNORECASE | re.MULTILINE)
_LENGTH = re.compile(rb"^content-length:[ \t]*(\d{1,15})\s*$", re.IGNORECASE | re.MULTILINE)
_CHUNK_SIZE = re.compile(rb"(?:\r\n)?([0-9a-fA-F]{1,15})[^\r\n]*\r\n")


class FramingError(Exception):
    """What arrives is not HTTP."""


class HttpReply:
    def __init__(self) -> None:
        self.status: int | None = None
        self.is_complete = False
        self._pending = b""
        self._is_chunked = False
        self._left: int | None = None  # of the chunk or the body; None if only its end tells

    @property
    def may_end_here(self) -> bool:
        return self.is_complete or (self.status is not None and self._left is None)

    def feed(self, data: bytes) -> bytes:
        """What it adds to the body."""
        self._pending += data
        if self.status is None and not self._take_head():
            return b""
        if self._left is None:
            body, self._pending = self._pending, b""
            return body
        parts = []
        while not self.is_complete:
            parts.append(self._pending[: self._left])
            self._pending, self._left = self._pending[self._left :], self._left - len(parts[-1])
            if self._left:
                break
            if not self._is_chunked:
                self.is_complete = True
            elif size := _CHUNK_SIZE.match(self._pending):
                self._pending, self._left = self._pending[size.end() :], int(size[1], 16)
                self.is_complete = not self._left
            elif b"\n" in self._pending[2:] or len(self._pending) > LONGEST_HEAD:
                raise FramingError
            else:
                break
        return b"".join(parts)

    def _take_head(self) -> bool:
        head, found, rest = self._pending.partition(b"\r\n\r\n")
        if not found and len(head) <= LONGEST_HEAD:
            return False
        if not (found and (status := _STATUS.match(head))):
            raise FramingError
        self.status, self._pending = int(status[1]), rest
        self._is_chunked = bool(_CHUNKED.search(head))
        if self._is_chunked:
            self._left = 0
        elif length := _LENGTH.search(head):
            self._left = int(length[1])
        return True

"""Sends requests to a port on loopback, and notes when each piece of each reply arrives.

One thread serves every stream. It only stamps what it reads, and parses that when no socket is waiting,
so the times stay true with hundreds of streams. Plain sockets know nothing of proxy variables.
"""

from __future__ import annotations

import errno
import gc
import math
import os
import selectors
import socket
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from perfwatch.bench.failures import CaseError
from perfwatch.bench.servers.streams import Stream

HOST = "127.0.0.1"
READ_BYTES = 2**16
PARSED_AT_ONCE = 4  # pieces; about 50 µs
MOST_UNPARSED_BYTES = 64 * 2**20
TIMER_SLACK = 0.002  # epoll rounds a wait up to a millisecond, so the end of one is spun through
SILENCE_CHECK_SECONDS = 0.05


@dataclass(eq=False)
class Exchange:
    due: float  # seconds into the call
    unsent: memoryview
    stream: Stream = field(default_factory=Stream)
    arrival: float = math.nan  # these two are on the monotonic clock
    heard_at: float = math.nan
    connection: socket.socket | None = None


@dataclass(frozen=True)
class Call:
    exchanges: Sequence[Exchange]
    started: float
    ended: float
    reading_share: float  # of its time, in which the client was busy with sockets


def post(port: int, route: str, body: bytes, due: float = 0) -> Exchange:
    head = (
        f"POST {route} HTTP/1.1\r\nHost: {HOST}:{port}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return Exchange(due, memoryview(head.encode() + body))


def send_all(
    port: int, exchanges: Sequence[Exchange], concurrency: int | None, is_paced: bool, silence: float
) -> Call:
    """A paced request arrives when it is due, even if it has to wait. Any other, when it is sent."""
    collecting = gc.isenabled()
    gc.disable()  # a collection would stall every stream
    try:
        with selectors.DefaultSelector() as selector:
            return _Sender(selector, port, concurrency or len(exchanges), is_paced, silence).run(exchanges)
    finally:
        if collecting:
            gc.enable()


class _Sender:
    def __init__(
        self, selector: selectors.BaseSelector, port: int, concurrency: int, is_paced: bool, silence: float
    ) -> None:
        self._selector, self._port = selector, port
        self._concurrency, self._is_paced, self._silence = concurrency, is_paced, silence
        self._open: set[Exchange] = set()
        self._unparsed: deque[tuple[Exchange, float, bytes | str]] = deque()  # text is a failure
        self._unparsed_bytes = 0

    def run(self, exchanges: Sequence[Exchange]) -> Call:
        waiting, reading = deque(exchanges), 0.0
        started = checked_at = time.monotonic()
        while waiting or self._open:
            has_room = waiting and len(self._open) < self._concurrency
            wait = started + waiting[0].due - time.monotonic() if has_room else math.inf
            if wait <= 0:  # one at a time, so that a burst keeps no reply waiting
                exchange = waiting.popleft()
                exchange.arrival = started + exchange.due if self._is_paced else time.monotonic()
                self._connect(exchange)
            wait = 0 if self._unparsed else min(max(0, wait - TIMER_SLACK), SILENCE_CHECK_SECONDS)
            ready = self._selector.select(wait)
            woken_at = time.thread_time()
            for key, events in ready:
                (self._read if events & selectors.EVENT_READ else self._write)(key.data)
            reading += time.thread_time() - woken_at if ready else 0
            if not ready:
                self._parse(PARSED_AT_ONCE)
            while self._unparsed_bytes > MOST_UNPARSED_BYTES:
                self._parse(1)
            if (now := time.monotonic()) - checked_at > SILENCE_CHECK_SECONDS:
                checked_at = now
                for exchange in [each for each in self._open if now - each.heard_at > self._silence]:
                    self._close(exchange, f"the server sent nothing for {self._silence:g} s")
        ended = time.monotonic()
        self._parse(len(self._unparsed))
        return Call(exchanges, started, ended, reading / (ended - started))

    def _connect(self, exchange: Exchange) -> None:
        try:
            exchange.connection = connection = socket.socket()
        except OSError as error:  # no fault of the server's
            raise CaseError(
                f"the client cannot hold {len(self._open) + 1:,} connections ({error.strerror}); "
                "give the load a lower concurrency"
            ) from None
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        exchange.heard_at = time.monotonic()
        self._open.add(exchange)
        self._selector.register(connection, selectors.EVENT_READ | selectors.EVENT_WRITE, exchange)
        if (code := connection.connect_ex((HOST, self._port))) not in (0, errno.EINPROGRESS):
            self._close(exchange, os.strerror(code).lower())

    def _write(self, exchange: Exchange) -> None:
        assert exchange.connection is not None
        try:
            exchange.unsent = exchange.unsent[exchange.connection.send(exchange.unsent) :]
        except BlockingIOError:
            return
        except OSError as error:
            self._close(exchange, str(error.strerror).lower())
            return
        if not exchange.unsent:
            self._selector.modify(exchange.connection, selectors.EVENT_READ, exchange)

    def _read(self, exchange: Exchange) -> None:
        assert exchange.connection is not None
        try:
            data = exchange.connection.recv(READ_BYTES)
        except BlockingIOError:
            return
        except OSError as error:
            self._close(exchange, str(error.strerror).lower())
            return
        exchange.heard_at = time.monotonic()
        self._unparsed.append((exchange, exchange.heard_at, data))
        self._unparsed_bytes += len(data)
        if not data:
            self._close(exchange)

    def _parse(self, pieces: int) -> None:
        for _ in range(min(pieces, len(self._unparsed))):
            exchange, moment, piece = self._unparsed.popleft()
            if isinstance(piece, str):
                exchange.stream.fail(piece)
            else:
                self._unparsed_bytes -= len(piece)
                exchange.stream.feed(moment, piece)
            if exchange.stream.has_ended and exchange in self._open:
                self._close(exchange)

    def _close(self, exchange: Exchange, failure: str | None = None) -> None:
        assert exchange.connection is not None
        self._selector.unregister(exchange.connection)
        exchange.connection.close()
        self._open.remove(exchange)
        if failure:  # after what it has sent, which may be a whole reply
            self._unparsed.append((exchange, 0, failure))

"""Bounds the memory that request bodies take, however many arrive at once.

Parsed, `{},` takes 250 times its size, and a trace three times. So a body is judged by its *weight*, in
which one JSON number, or about 80 bytes of memory, counts 1.
"""

import asyncio
import ctypes
import gc
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

from fastapi import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

HEAVIEST = 5_000_000  # a run with the most results fits
LIGHT = 20_000  # never waits: a heartbeat, a form, a run of 200 results
MOST_WAITING_BYTES = 256 * 2**20  # on disk, for each route, so that strangers' webhooks crowd nothing out
PATIENCE_SECONDS = 60
_WORTH_COLLECTING = HEAVIEST // 20
_M_ARENA_MAX = -8
_BYTES_A_UNIT = 16  # text is held as bytes, as a string and as the parser's copy
# These count inside strings too, which errs on the safe side and needs no parsing. `%` is a form's escape.
_WEIGHTS = {b",": 1, b"\n": 1, b"[": 2, b":": 3, b"%": 3, b"{": 9}


def weight_of(data: bytes) -> int:
    return sum(weight * data.count(mark) for mark, weight in _WEIGHTS.items())


def _ask_glibc(function: str, *arguments: int) -> None:
    with suppress(AttributeError):  # another C library
        getattr(ctypes.CDLL(None), function)(*arguments)


def _busy() -> HTTPException:
    detail = "the service is busy with other large bodies; send this one again"
    return HTTPException(429, detail, headers={"Retry-After": "5"})


class Room:
    """Together, the bodies that are being worked on weigh no more than one may."""

    def __init__(self) -> None:
        self._used, self._freed = 0, asyncio.Condition()
        self._waiting_bytes = Counter[str]()

    @contextmanager
    def receiving(self, route: str) -> Iterator[Callable[[int], None]]:
        """Gives a function that is told how many more bytes go to the disk."""
        own = 0

        def count(size: int) -> None:
            nonlocal own
            if self._waiting_bytes[route] + size > MOST_WAITING_BYTES:
                raise _busy()
            own += size
            self._waiting_bytes[route] += size

        try:
            yield count
        finally:
            self._waiting_bytes[route] -= own

    @asynccontextmanager
    async def taken(self, weight: int, size: int = 0) -> AsyncIterator[None]:
        """One that fits goes before a heavier one that does not."""
        weight = min(weight + size // _BYTES_A_UNIT, HEAVIEST)
        if weight <= LIGHT:
            yield
            return
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), self._freed:
                await self._freed.wait_for(lambda: self._used + weight <= HEAVIEST)
                self._used += weight
        except TimeoutError:
            raise _busy() from None
        try:
            yield
        finally:
            if weight > _WORTH_COLLECTING:
                gc.collect()  # a refusal's traceback holds the body in a cycle
                _ask_glibc("malloc_trim", 0)
            self._used -= weight
            async with self._freed:
                self._freed.notify_all()


class RoomMiddleware:
    """What a request enters on `state.held` lasts until it is answered, also by a refusal."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._room = app, Room()
        _ask_glibc("mallopt", _M_ARENA_MAX, 1)  # or each thread would keep the most that it ever took

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as held:
            if scope["type"] == "http":
                scope.setdefault("state", {}).update(room=self._room, held=held)
            await self._app(scope, receive, send)

"""Asks the database on behalf of a probe or a scrape, which must be answered whatever the database does."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from perfwatch.errors import StorageError

PATIENCE_SECONDS = 3  # under a probe's timeout

Answer = TypeVar("Answer")


class Probe(Generic[Answer]):
    """Has a thread of its own, since those for requests may all be waiting.

    Callers need no token, so those that overlap share one query.
    """

    def __init__(self, ask: Callable[[], Answer]) -> None:
        self._ask = ask
        self._asking: Future[Answer] | None = None

    async def answer(self) -> Answer:
        if self._asking is None or self._asking.done():
            self._asking = Future()
            self._asking.set_running_or_notify_cancel()  # so that no caller who gives up cancels it
            threading.Thread(target=self._run, args=(self._asking,), daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._asking), PATIENCE_SECONDS)
        except TimeoutError:
            raise StorageError(f"the database has not answered in {PATIENCE_SECONDS} s") from None

    def _run(self, asking: Future[Answer]) -> None:
        try:
            asking.set_result(self._ask())
        except Exception as error:
            asking.set_exception(error)

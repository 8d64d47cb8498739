"""Whether this process should be restarted, and whether it should be sent requests."""

import asyncio
import os
import re
import socket
from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request
from starlette.datastructures import State

from perfwatch.errors import SchemaChangedError, StorageError
from perfwatch.server.problems import problems

router = APIRouter(responses=problems(503))


@router.get("/healthz")
async def health(request: Request) -> dict[str, str]:
    """Answers 200 unless a restart would help: a background worker has died, or is stuck."""
    if trouble := await _trouble(request.app.state):
        raise HTTPException(503, trouble)
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(request: Request) -> dict[str, str]:
    """Answers 200 while the database does, with the tables of this release."""
    try:
        await request.app.state.readiness.answer()
    except SchemaChangedError:
        raise HTTPException(503, "the database has been migrated by another release") from None
    return {"status": "ok"}


async def feed_watchdog(state: State) -> None:
    """systemd asks no route. With WatchdogSec, it restarts a service that stops saying that it is well."""
    address, microseconds = os.environ.get("NOTIFY_SOCKET"), os.environ.get("WATCHDOG_USEC")
    if not (address and microseconds):
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.setblocking(False)
        while True:
            if not await _trouble(state):
                with suppress(OSError):  # while systemd reloads
                    systemd.sendto(b"WATCHDOG=1", re.sub("^@", "\0", address))
            await asyncio.sleep(int(microseconds) / 1e6 / 4)


async def _trouble(state: State) -> str:
    troubles = {worker.name: trouble for worker in state.workers if (trouble := worker.trouble)}
    if set(troubles.values()) == {"stuck"}:
        try:
            await state.readiness.answer()
        except StorageError:  # a worker that waits for the database is not to blame
            return ""
    return "; ".join(f"the worker {name} is {how}" for name, how in troubles.items())

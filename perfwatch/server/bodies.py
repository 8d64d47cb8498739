"""Request bodies, read only after the caller is known and never past a limit."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from perfwatch.errors import InvalidError, describe_invalid
from perfwatch.model.parsing import Model, validated
from perfwatch.model.run import LARGEST_DOCUMENT, Receipt
from perfwatch.server.access import Who
from perfwatch.server.problems import problems
from perfwatch.server.room import HEAVIEST, weight_of

LONGEST_PAUSE_SECONDS = 60
_KEPT_IN_MEMORY = 2**18
BODY_REFUSALS = (400, 408, 413, 415)
UPLOAD_ANSWERS = {200: {"model": Receipt, "description": "Stored already"}} | problems(409, *BODY_REFUSALS)


@dataclass(frozen=True)
class Received:
    file: IO[bytes]
    size: int
    weight: int


async def receive(request: Request, largest: int) -> Received:
    """A large one goes to a temporary file, so that a slow sender holds no memory and nobody's turn."""
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        detail = "send the body as it is, without a Content-Encoding"
        raise HTTPException(415, detail, headers={"Accept-Encoding": "identity"})
    too_large = HTTPException(413, f"this body may hold {largest // 2**20} MiB at most")
    if int(request.headers.get("content-length", 0)) > largest:
        raise too_large
    held, chunks, size, weight = request.state.held, request.stream(), 0, 0
    file = held.enter_context(SpooledTemporaryFile(_KEPT_IN_MEMORY))  # noqa: SIM115
    count = held.enter_context(request.state.room.receiving(request.scope["route"].path))
    try:
        while chunk := await asyncio.wait_for(anext(chunks), LONGEST_PAUSE_SECONDS):
            size, weight = size + len(chunk), weight + weight_of(chunk)
            if size > largest:
                raise too_large
            refuse_heavy(weight, "a body")
            if size > _KEPT_IN_MEMORY:
                count(len(chunk))
            file.write(chunk)
        file.seek(0)
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    except TimeoutError:
        raise HTTPException(408, f"nothing of the body came for {LONGEST_PAUSE_SECONDS} s") from None
    except OSError as error:
        with suppress(OSError):  # it would try to write again
            file.close()
        raise no_disk(error) from None
    return Received(file, size, weight)


def no_disk(error: OSError) -> HTTPException:
    return HTTPException(503, f"the service cannot write to its temporary folder: {error.strerror}")


def refuse_heavy(weight: int, what: str, heaviest: int = HEAVIEST) -> None:
    if weight > heaviest:
        counted = "a list counts 2 more, a key 3 and an object 9"
        raise HTTPException(413, f"{what} may hold {heaviest:,} values at most, where {counted}; split it")


async def take_room(request: Request, weight: int, size: int = 0) -> None:
    await request.state.held.enter_async_context(request.state.room.taken(weight, size))


async def read_bytes(request: Request, largest: int) -> bytes:
    """Once there is room to parse it."""
    body = await receive(request, largest)
    await take_room(request, body.weight, body.size)
    return body.file.read()


async def read_body(request: Request, largest: int) -> str:
    return _text_of(await read_bytes(request, largest))


def _text_of(body: bytes) -> str:
    try:
        return body.decode(json.detect_encoding(body))
    except UnicodeDecodeError as error:
        raise HTTPException(422, f"the body is not UTF-8: see byte {error.start}") from None


def parse(model: type[Model], body: bytes, strict: bool | None = None) -> Model:
    """It may take seconds, so not on the event loop."""
    try:
        # With one emoji a string takes four bytes a character, so the text is not kept.
        return validated(model, _text_of(body).encode() if _needs_decoding(body) else body, strict)
    except ValidationError as error:
        problems = describe_invalid(error)
    raise InvalidError(problems)  # out here, it does not hold on to the error and its input


def _needs_decoding(body: bytes) -> bool:
    return not body.isascii() or json.detect_encoding(body) != "utf-8"


async def _read_upload(request: Request, caller: Who) -> bytes:
    caller.require_scope("read" if caller.workflow else "pull_request")
    return await read_bytes(request, LARGEST_DOCUMENT)


Upload = Annotated[bytes, Depends(_read_upload)]


def documented(model: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry that FastAPI would write, had it parsed the body itself."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}

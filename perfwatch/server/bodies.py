"""Request bodies, read only after the caller is known and never past a limit."""

import json
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from perfwatch.server.access import Writer

LARGEST_BODY = 32 * 2**20


async def _read(request: Request, _: Writer) -> str:
    too_large = HTTPException(413, f"a body may hold {LARGEST_BODY // 2**20} MiB at most")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_BODY:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    try:
        return body.decode(json.detect_encoding(body))
    except UnicodeDecodeError as error:
        raise HTTPException(422, f"the body is not UTF-8: see byte {error.start}") from None


Body = Annotated[str, Depends(_read)]


def documented(model: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry that FastAPI would write, had it parsed the body itself."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}

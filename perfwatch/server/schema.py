"""Completes /openapi.json with the bodies that routes parse for themselves."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from perfwatch.server.api import UPLOADED_MODELS


def document_uploads(app: FastAPI) -> None:
    generate = app.openapi

    def with_uploads() -> dict[str, Any]:
        schema = generate()
        _, uploads = models_json_schema(
            [(model, "validation") for model in UPLOADED_MODELS],
            ref_template="#/components/schemas/{model}",
        )
        schema["components"]["schemas"] = uploads["$defs"] | schema["components"]["schemas"]
        return schema

    app.openapi = with_uploads  # type: ignore[method-assign]

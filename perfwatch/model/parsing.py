"""Reads a stranger's JSON in no more memory than a sound document of its size would take."""

from typing import TypeVar

from pydantic import BaseModel
from pydantic_core import from_json

SCREENED_FROM = 2**20

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], text: str | bytes, strict: bool | None = None) -> Model:
    """As `model_validate_json`, whose errors hold a copy of an object for each field that it lacks.

    Those about Python's values share one, so a large document is tried as such first.
    """
    if len(text) >= SCREENED_FROM:
        _screen(model, text)
    return model.model_validate_json(text, strict=strict)


def _screen(model: type[BaseModel], text: str | bytes) -> None:
    try:
        value = from_json(text)
    except ValueError:  # the second reading says where
        return
    model.model_validate(value, strict=False)

"""Reads a stranger's JSON in no more memory than a sound document of its size would take."""

from typing import TypeVar

from pydantic import BaseModel
from pydantic_core import from_json

from perfwatch.errors import InvalidError

SCREENED_FROM = 2**20
MOST_KEYS = 10_000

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
    _refuse_wide_objects(value)
    model.model_validate(value, strict=False)


def _refuse_wide_objects(value: object) -> None:
    """Pydantic would describe what is wrong with each of a million keys."""
    pending = [value]
    while pending:
        if isinstance(held := pending.pop(), dict):
            if len(held) > MOST_KEYS:
                raise InvalidError(f"an object may have {MOST_KEYS:,} keys at most")
            held = list(held.values())
        if isinstance(held, list):
            pending += [item for item in held if isinstance(item, (dict, list))]

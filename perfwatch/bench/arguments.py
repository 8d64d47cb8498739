"""The extra arguments of the side being measured, as `compare --head-args` gives them."""

from __future__ import annotations

import json
import os

ARGUMENTS_VARIABLE = "PERFWATCH_ARGUMENTS"
OWN_PYTHON_VARIABLE = "PERFWATCH_OWN_PYTHON"  # set on a side that `--head-python` or its twin names


def arguments() -> list[str]:
    """This side's extra arguments. There are none unless the comparison gives it some."""
    try:
        words = json.loads(os.environ.get(ARGUMENTS_VARIABLE) or "[]")
    except ValueError:
        words = None
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise ValueError(f'{ARGUMENTS_VARIABLE} must be a JSON list of strings, such as ["--fast"]')
    return words

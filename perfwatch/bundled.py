"""The folders that the wheel carries inside the package."""

from importlib import import_module
from pathlib import Path
from typing import Literal


def bundled(folder: Literal["migrations", "suites", "web"]) -> Path:
    return Path(import_module(f"perfwatch.{folder}").__path__[0])

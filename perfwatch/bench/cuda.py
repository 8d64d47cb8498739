"""torch.cuda, without ever being the reason that torch is imported."""

from __future__ import annotations

import sys
from typing import Any


def available() -> Any:
    """`torch.cuda` if the suite imported torch and there is a GPU, else None."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch is not None and torch.cuda.is_available() else None


def in_use() -> Any:
    """`torch.cuda` if this process has started CUDA, else None."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch is not None and torch.cuda.is_initialized() else None


def synchronize() -> None:
    if cuda := in_use():
        cuda.synchronize()

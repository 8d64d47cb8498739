"""The hardware that a case cannot run without."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
from collections.abc import Callable
from dataclasses import dataclass

CARDS_VARIABLE = "PERFWATCH_CARDS"  # what the driver told perfwatch of the cards that a worker is given
MOST_GPUS = 1024


@dataclass(frozen=True)
class Card:
    """What is not known of it is held against no case."""

    capability: tuple[int, int] | None = None
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Needs:
    gpus: int = 1
    capability: tuple[int, int] | None = None  # the lowest CUDA compute capability
    memory_gb: float | None = None  # of each GPU

    def __post_init__(self) -> None:
        if type(self.gpus) is not int or not 0 <= self.gpus <= MOST_GPUS:
            raise ValueError(f"gpus must be a whole number from 0 to {MOST_GPUS}, not {self.gpus!r}")

    def unmet(self) -> str | None:
        """Why this machine will not do, if it won't."""
        if not self.gpus:
            return None
        if importlib.util.find_spec("torch") is None:
            if CARDS_VARIABLE not in os.environ:
                return "needs a CUDA GPU, and torch is not installed to look for one"
            given = json.loads(os.environ[CARDS_VARIABLE])
            return self.unmet_by(given["count"], lambda: Card(**given["first"]))
        cuda = importlib.import_module("torch").cuda

        def first_card() -> Card:
            card = cuda.get_device_properties(0)
            return Card((card.major, card.minor), card.total_memory)

        return self.unmet_by(cuda.device_count(), first_card)

    def unmet_by(self, found: int, first_card: Callable[[], Card]) -> str | None:
        if found < self.gpus:
            wanted = "a CUDA GPU" if self.gpus == 1 else f"{self.gpus} CUDA GPUs"
            return f"needs {wanted}; found {found or 'none'}"
        if self.capability is None and self.memory_gb is None:
            return None
        card = first_card()
        if self.capability and card.capability and tuple(card.capability) < tuple(self.capability):
            return "needs compute capability {}.{}; found {}.{}".format(*self.capability, *card.capability)
        if self.memory_gb and card.memory_bytes and card.memory_bytes < self.memory_gb * 1e9:
            return f"needs {self.memory_gb:g} GB of GPU memory; found {card.memory_bytes / 1e9:.0f}"
        return None

"""The hardware that a case cannot run without."""

from __future__ import annotations

import importlib
import importlib.util
from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    gpus: int = 1
    capability: tuple[int, int] | None = None  # the lowest CUDA compute capability
    memory_gb: float | None = None  # of each GPU

    def unmet(self) -> str | None:
        """Why this machine will not do, if it won't."""
        if not self.gpus:
            return None
        if importlib.util.find_spec("torch") is None:
            return "needs a CUDA GPU, and torch is not installed to look for one"
        cuda = importlib.import_module("torch").cuda
        found = cuda.device_count()
        if found < self.gpus:
            wanted = "a CUDA GPU" if self.gpus == 1 else f"{self.gpus} CUDA GPUs"
            return f"needs {wanted}; found {found or 'none'}"
        if self.capability is None and self.memory_gb is None:
            return None
        card = cuda.get_device_properties(0)
        if self.capability and (card.major, card.minor) < tuple(self.capability):
            major, minor = self.capability
            return f"needs compute capability {major}.{minor}; found {card.major}.{card.minor}"
        if self.memory_gb and card.total_memory < self.memory_gb * 1e9:
            return f"needs {self.memory_gb:g} GB of GPU memory; found {card.total_memory / 1e9:.0f}"
        return None

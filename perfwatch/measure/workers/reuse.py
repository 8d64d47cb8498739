"""What sessions that follow each other can share, where all their commits are trusted."""

from dataclasses import dataclass, field
from pathlib import Path

from perfwatch.measure.workers.processes import ForkServer

ServerKey = tuple[str, frozenset[tuple[str, str]], tuple[str, ...], int]


@dataclass
class Reuse:
    """Fork servers, which have imported torch, and compiled kernels. Whoever makes it must close it."""

    folder: Path
    servers: dict[ServerKey, ForkServer] = field(default_factory=dict)

    @property
    def caches(self) -> dict[str, str]:
        """Only those that find code by a hash of its source, so that no side can get another's."""
        return {"TRITON_CACHE_DIR": str(self.folder / "triton"), "CUDA_CACHE_PATH": str(self.folder / "cuda")}

    def close(self) -> None:
        while self.servers:
            self.servers.popitem()[1].close()

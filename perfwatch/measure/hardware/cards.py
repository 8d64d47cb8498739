"""The cards that one case runs on."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from perfwatch.bench.needs import CARDS_VARIABLE, Card
from perfwatch.measure.hardware.gpu import Gpu
from perfwatch.measure.hardware.tenancy import Tenancy


@dataclass(frozen=True)
class Cards:
    gpus: Sequence[Gpu]  # of one model, in CUDA's order; never empty
    tenancy: Tenancy
    device_order: str  # under which their selectors were given
    cpus: frozenset[int] | None = None  # to which its workers are pinned

    @property
    def first(self) -> Card:
        return Card(self.gpus[0].capability(), self.gpus[0].total_bytes())

    @property
    def variables(self) -> dict[str, str]:
        """What shows a process these cards and no others, whatever its side's variables say."""
        return {
            "CUDA_VISIBLE_DEVICES": ",".join(gpu.selector for gpu in self.gpus),
            "CUDA_DEVICE_ORDER": self.device_order,
            CARDS_VARIABLE: json.dumps({"count": len(self.gpus), "first": asdict(self.first)}),
        }

    def free_bytes(self) -> int | None:
        """Of the fullest."""
        return min((free for gpu in self.gpus if (free := gpu.free_bytes()) is not None), default=None)

    def pids(self) -> set[int]:
        return {pid for gpu in self.gpus for pid in gpu.pids()}

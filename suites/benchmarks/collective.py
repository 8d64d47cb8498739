"""The sum that tensor parallelism needs twice in each layer, over all of the machine's GPUs."""

import torch
from torch import Tensor

from perfwatch import bench
from reference.collective import ROUNDS, Group, contribution

from .hardware import WIDTH

RANKS = max(2, torch.cuda.device_count())


@bench.case(tags=["collective"], needs=bench.Needs(gpus=RANKS), link="nvlink")
class AllReduce:
    params = [[RANKS], [64, 8192]]
    param_names = ["ranks", "tokens"]
    backend = "nccl"

    def setup(self, ranks: int, tokens: int) -> None:
        self.group = Group(ranks, tokens * WIDTH, self.backend)

    def teardown(self, *_: object) -> None:
        if hasattr(self, "group"):  # asv calls this after a skip too
            self.group.close()

    def expected_output(self, ranks: int, tokens: int) -> Tensor:
        parts = torch.stack([contribution(rank, tokens * WIDTH) for rank in range(ranks)])
        return parts.float().sum(0) * float(ranks ** (ROUNDS - 1))

    @bench.end_to_end(
        # NCCL's bus bandwidth: in a ring, each rank sends all but its own part twice.
        bytes=lambda self, ranks, tokens: ROUNDS * 2 * (ranks - 1) / ranks * tokens * WIDTH * 2,
        energy=False,
        reference=expected_output,
        max_error=0.02,  # every addition of every round is rounded to bf16
    )
    def time_all_reduce(self, *_: object) -> Tensor:
        return self.group.reduce()

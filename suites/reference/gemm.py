"""Matrix products, through cuBLAS on a GPU."""

import torch.nn.functional as F  # noqa: N812
from torch import Tensor


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """x [..., inputs] times weight [outputs, inputs]."""
    return F.linear(x, weight)

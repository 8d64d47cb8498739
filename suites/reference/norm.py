"""RMSNorm: a Triton kernel on a GPU, plain torch on a CPU."""

import torch
from torch import Tensor

EPSILON = 1e-5


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    """Normalises the last dimension."""
    if x.is_cuda:
        from reference.norm_triton import fused_rms_norm  # Triton is not made for every platform

        return fused_rms_norm(x, weight, EPSILON)
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPSILON) * weight

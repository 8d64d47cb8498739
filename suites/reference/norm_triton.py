"""RMSNorm in one pass: a program holds its row in registers, so each element is read once."""

import torch
import triton
import triton.language as tl
from torch import Tensor

ELEMENTS_PER_WARP = 512


@triton.jit  # type: ignore[untyped-decorator]
def _rms_norm_kernel(  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    x, weight, out, width, epsilon, block: tl.constexpr
):
    start = tl.program_id(0).to(tl.int64) * width
    columns = tl.arange(0, block)
    inside = columns < width
    row = tl.load(x + start + columns, mask=inside, other=0.0).to(tl.float32)
    gain = tl.load(weight + columns, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / width + epsilon)
    tl.store(out + start + columns, (row * scale * gain).to(out.dtype.element_ty), mask=inside)


def fused_rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    x = x.contiguous()
    out = torch.empty_like(x)
    width = x.shape[-1]
    block = triton.next_power_of_2(width)
    warps = min(16, max(1, block // ELEMENTS_PER_WARP))
    _rms_norm_kernel[(x.numel() // width,)](x, weight, out, width, epsilon, block=block, num_warps=warps)
    return out

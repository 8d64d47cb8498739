"""Single kernels, at the shapes of Llama 3.1 8B."""

from torch import Tensor

from perfwatch import bench
from reference.attention import decode_attention
from reference.gemm import linear
from reference.norm import rms_norm

from . import expected
from .hardware import ON_GPU, random_tensor

WIDTH, HIDDEN = (4096, 14336) if ON_GPU else (256, 896)
HEADS, KV_HEADS, HEAD_SIZE = (32, 8, 128) if ON_GPU else (8, 2, 32)


@bench.case(tags=["kernel"])
class Gemm:
    """The MLP's up projection: bound by memory for one token, by arithmetic for a prompt."""

    params = [1, 2048 if ON_GPU else 32]
    param_names = ["tokens"]

    def setup(self, tokens: int) -> None:
        self.x, self.weight = random_tensor(tokens, WIDTH), random_tensor(HIDDEN, WIDTH)

    @bench.kernel(
        flops=lambda self, tokens: 2 * tokens * WIDTH * HIDDEN,
        bytes=lambda self, tokens: self.weight.nbytes + tokens * (WIDTH + HIDDEN) * self.x.itemsize,
        reference=lambda self, tokens: self.x.float() @ self.weight.float().T,
    )
    def time_linear(self, tokens: int) -> Tensor:
        return linear(self.x, self.weight)


@bench.case(tags=["kernel"])
class RmsNorm:
    params = [2048, 8192] if ON_GPU else [16, 64]
    param_names = ["tokens"]

    def setup(self, tokens: int) -> None:
        self.x, self.weight = random_tensor(tokens, WIDTH), random_tensor(WIDTH)

    @bench.kernel(
        bytes=lambda self, tokens: 2 * self.x.nbytes,
        reference=lambda self, tokens: expected.rms_norm(self.x, self.weight),
    )
    def time_rms_norm(self, tokens: int) -> Tensor:
        return rms_norm(self.x, self.weight)


@bench.case(tags=["kernel"])
class DecodeAttention:
    params = [[16 if ON_GPU else 2], [1024, 4096] if ON_GPU else [128, 512]]
    param_names = ["batch", "context"]

    def setup(self, batch: int, context: int) -> None:
        self.query = random_tensor(batch, HEADS, HEAD_SIZE)
        self.keys, self.values = (random_tensor(batch, KV_HEADS, context, HEAD_SIZE) for _ in range(2))

    def expected_output(self, batch: int, context: int) -> Tensor:
        return expected.attention(self.query.unsqueeze(2), self.keys, self.values).squeeze(2)

    @bench.kernel(
        bytes=lambda self, *_: self.keys.nbytes + self.values.nbytes,
        reference=expected_output,
    )
    def time_attention(self, batch: int, context: int) -> Tensor:
        return decode_attention(self.query, self.keys, self.values)

"""A Llama-shaped decoder with random weights and a KV cache. On a GPU a whole request is one CUDA graph."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor

from reference.attention import decode_attention, prefill_attention
from reference.gemm import linear
from reference.norm import rms_norm

ROPE_BASE = 500_000.0


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    hidden: int
    vocabulary: int

    @property
    def head_size(self) -> int:
        return self.width // self.heads


SHAPES = {
    "tiny": Shape(layers=2, width=256, heads=8, kv_heads=2, hidden=688, vocabulary=1024),
    "1b": Shape(layers=16, width=2048, heads=32, kv_heads=8, hidden=8192, vocabulary=128_256),
}


@dataclass(frozen=True)
class Layer:
    attention_norm: Tensor
    qkv: Tensor
    out: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor


class Model:
    def __init__(self, shape: Shape, device: str, dtype: torch.dtype) -> None:
        def matrix(outputs: int, inputs: int) -> Tensor:
            return torch.empty(outputs, inputs, device=device, dtype=dtype).normal_(std=inputs**-0.5)

        def gain() -> Tensor:
            return torch.empty(shape.width, device=device, dtype=dtype).normal_(1, 0.1)

        self.shape = shape
        self.embedding = torch.randn(shape.vocabulary, shape.width, device=device, dtype=dtype)
        self.layers = [
            Layer(
                attention_norm=gain(),
                qkv=matrix((shape.heads + 2 * shape.kv_heads) * shape.head_size, shape.width),
                out=matrix(shape.width, shape.width),
                mlp_norm=gain(),
                gate_up=matrix(2 * shape.hidden, shape.width),
                down=matrix(shape.width, shape.hidden),
            )
            for _ in range(shape.layers)
        ]
        self.final_norm = gain()
        self.unembedding = matrix(shape.vocabulary, shape.width)


class Decoder:
    """Greedy decoding of `new_tokens` after prompts of one fixed size."""

    def __init__(self, model: Model, batch: int, prompt_tokens: int, new_tokens: int) -> None:
        shape, like = model.shape, model.embedding
        self._model, self._prompt_tokens = model, prompt_tokens
        length = prompt_tokens + new_tokens
        self.tokens = torch.zeros(batch, length, dtype=torch.long, device=like.device)
        self._cache = like.new_zeros(shape.layers, 2, batch, shape.kv_heads, length, shape.head_size)
        frequencies = ROPE_BASE ** -(torch.arange(0, shape.head_size, 2) / shape.head_size)
        angles = torch.outer(torch.arange(length), frequencies)
        self._cos = torch.cat([angles.cos(), angles.cos()], -1).to(like)
        self._sin = torch.cat([-angles.sin(), angles.sin()], -1).to(like)

        self._graph: torch.cuda.CUDAGraph | None = None
        if like.is_cuda:
            self._decode()  # Triton compiles and cuBLAS allocates, neither of which a graph can hold
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._logits = self._decode()

    def generate(self, prompts: Tensor) -> tuple[Tensor, Tensor]:
        """The prompts with their new tokens, and the logits that chose the last one."""
        self.tokens[:, : self._prompt_tokens] = prompts
        if self._graph is None:
            self._logits = self._decode()
        else:
            self._graph.replay()
        return self.tokens, self._logits

    def _decode(self) -> Tensor:
        start = 0
        for end in range(self._prompt_tokens, self.tokens.shape[1]):
            logits = self._forward(start, end)
            self.tokens[:, end] = logits.argmax(-1)
            start = end
        return logits

    def _forward(self, start: int, end: int) -> Tensor:
        """Feeds the tokens from `start` to `end`, and returns the logits of the next."""
        model, shape = self._model, self._model.shape
        x = F.embedding(self.tokens[:, start:end], model.embedding)
        batch, count, _ = x.shape
        rotated = shape.heads + shape.kv_heads
        for layer, (keys, values) in zip(model.layers, self._cache, strict=True):
            qkv = linear(rms_norm(x, layer.attention_norm), layer.qkv)
            qkv = qkv.view(batch, count, -1, shape.head_size).transpose(1, 2)
            qk = self._rotate(qkv[:, :rotated], start, end)
            query = qk[:, : shape.heads]
            keys[:, :, start:end] = qk[:, shape.heads :]
            values[:, :, start:end] = qkv[:, rotated:]
            if start:
                attended = decode_attention(query[:, :, 0], keys[:, :, :end], values[:, :, :end])
            else:
                attended = prefill_attention(query, keys[:, :, :end], values[:, :, :end]).transpose(1, 2)
            x = x + linear(attended.reshape(batch, count, -1), layer.out)
            gate, up = linear(rms_norm(x, layer.mlp_norm), layer.gate_up).chunk(2, -1)
            x = x + linear(F.silu(gate) * up, layer.down)
        return linear(rms_norm(x[:, -1], model.final_norm), model.unembedding)

    def _rotate(self, x: Tensor, start: int, end: int) -> Tensor:
        swapped = x.roll(x.shape[-1] // 2, -1)
        return torch.addcmul(x * self._cos[start:end], swapped, self._sin[start:end])

"""Textbook versions in float32, which share no code with what they check."""

from typing import Any

import torch
from torch import Tensor


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    x = x.float()
    return x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight.float()


def attention(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Causal, with the queries standing for the last tokens. All are [batch, heads, tokens, size]."""
    group = query.shape[1] // keys.shape[1]
    keys, values = (cache.float().repeat_interleave(group, dim=1) for cache in (keys, values))
    scores = query.float() @ keys.mT / query.shape[-1] ** 0.5
    queries, tokens = scores.shape[-2:]
    future = torch.ones_like(scores[0, 0], dtype=torch.bool).triu(tokens - queries + 1)
    return torch.softmax(scores.masked_fill(future, -torch.inf), -1) @ values


def next_logits(model: Any, tokens: Tensor) -> Tensor:
    """The logits after `tokens`, computed from scratch with no cache."""
    shape = model.shape
    half = shape.head_size // 2
    positions = torch.arange(tokens.shape[1], device=tokens.device)
    angles = positions[:, None] / 500_000.0 ** (torch.arange(half, device=tokens.device) / half)

    def rotate(x: Tensor) -> Tensor:
        turned = torch.complex(x[..., :half], x[..., half:]) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([turned.real, turned.imag], -1)

    x: Tensor = model.embedding[tokens].float()
    for layer in model.layers:
        qkv = rms_norm(x, layer.attention_norm) @ layer.qkv.float().T
        heads = qkv.unflatten(-1, (-1, shape.head_size)).transpose(1, 2)
        query, keys, values = heads.split([shape.heads, shape.kv_heads, shape.kv_heads], dim=1)
        x = (
            x
            + attention(rotate(query), rotate(keys), values).transpose(1, 2).flatten(2) @ layer.out.float().T
        )
        gate, up = (rms_norm(x, layer.mlp_norm) @ layer.gate_up.float().T).chunk(2, -1)
        x = x + (gate * gate.sigmoid() * up) @ layer.down.float().T
    logits: Tensor = rms_norm(x[:, -1], model.final_norm) @ model.unembedding.float().T
    return logits

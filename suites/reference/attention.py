"""Grouped-query attention over a KV cache."""

import torch.nn.functional as F  # noqa: N812
from torch import Tensor


def decode_attention(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """One new token: query [batch, heads, size], keys and values [batch, kv heads, tokens, size]."""
    batch, heads, head_size = query.shape
    kv_heads = keys.shape[1]
    # The heads that share a cache act as its query rows, so the cache is read once.
    grouped = query.view(batch, kv_heads, heads // kv_heads, head_size)
    return F.scaled_dot_product_attention(grouped, keys, values).reshape(batch, heads, head_size)


def prefill_attention(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """A whole prompt: query [batch, heads, tokens, size]."""
    return F.scaled_dot_product_attention(query, keys, values, is_causal=True, enable_gqa=True)

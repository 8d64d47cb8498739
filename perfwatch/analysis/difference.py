"""How far the head lies from the base, with a process as the unit of observation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Samples = NDArray[np.float64]  # [process, round, sample]
Block = tuple[Samples, Samples]  # the base's and the head's processes that were interleaved together

# Interference makes a sample worse and hardly ever better, so only the bad end is trimmed.
WORST_SHARE_DROPPED = 0.25


@dataclass(frozen=True)
class Difference:
    base: float
    head: float
    estimate: float  # head minus base; of the logarithms if `relative`
    relative: bool  # false where a value is zero or negative
    error: float | None  # the standard error; None with one process a side
    degrees_of_freedom: float


def as_samples(values: ArrayLike) -> Samples:
    """Accepts [process], [process, sample] or [process, round, sample]."""
    samples = np.asarray(values, dtype=np.float64)
    if not 1 <= samples.ndim <= 3:
        raise ValueError(f"samples must be shaped [process, round, sample], not {samples.shape}")
    return np.expand_dims(samples, tuple(range(1, 4 - samples.ndim)))


def process_means(blocks: Sequence[Block], of_rates: bool) -> list[Block]:
    """The same blocks with nothing left to trim: each process is its mean. Takes positive values."""

    def means(side: Samples) -> Samples:
        return as_samples(1 / (1 / side).mean(axis=(1, 2)) if of_rates else side.mean(axis=(1, 2)))

    return [(means(base), means(head)) for base, head in blocks]


def measure_difference(blocks: Sequence[Block], higher_is_better: bool = False) -> Difference:
    """Sides are compared within each block, so that drift between blocks cancels."""
    relative = all((side > 0).all() for block in blocks for side in block)
    sign = -1.0 if higher_is_better else 1.0
    base_means, head_means, variances, freedoms = [], [], [], []
    for block in blocks:
        base, head = _process_levels(*(sign * (np.log(side) if relative else side) for side in block))
        base_means.append(sign * base.mean())
        head_means.append(sign * head.mean())
        freedoms.append(2 * (min(len(base), len(head)) - 1))
        if freedoms[-1]:
            variances.append(base.var(ddof=1) / len(base) + head.var(ddof=1) / len(head))

    base_level, head_level = float(np.mean(base_means)), float(np.mean(head_means))
    total = float(sum(variances))
    freedom = float(sum(freedoms))
    if total > 0 and all(freedoms):
        # Satterthwaite: one noisy block among quiet ones leaves few degrees of freedom.
        freedom = 1 / sum((v / total) ** 2 / f for v, f in zip(variances, freedoms, strict=True))
    return Difference(
        base=math.exp(base_level) if relative else base_level,
        head=math.exp(head_level) if relative else head_level,
        estimate=head_level - base_level,
        relative=relative,
        error=math.sqrt(total) / len(blocks) if all(freedoms) else None,
        degrees_of_freedom=freedom,
    )


def _process_levels(base: Samples, head: Samples) -> tuple[Samples, Samples]:
    """One number for each process, lower being better."""
    base, head = _mean_without_worst(base), _mean_without_worst(head)
    if base.shape[1] == head.shape[1]:
        # A slow round slows every process. Taking that out first lets trimming find each one's own mishaps.
        both = np.concatenate([base, head])
        shared = np.median(both - np.median(both, axis=1, keepdims=True), axis=0)
        base, head = base - shared, head - shared
    return _mean_without_worst(base), _mean_without_worst(head)


def _mean_without_worst(values: Samples) -> Samples:
    kept = values.shape[-1] - int(values.shape[-1] * WORST_SHARE_DROPPED)
    means: Samples = np.sort(values)[..., :kept].mean(axis=-1)
    return means

"""Keeps measuring on the CPUs of the cards' NUMA nodes. Memory follows, since Linux allocates it nearby."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from perfwatch.measure.hardware.gpu import Gpu


class NoPinningError(Exception):
    """The message says why."""


def nearby_cpus(gpus: Sequence[Gpu]) -> dict[Gpu, frozenset[int]]:
    """Those of each card's node that this process may use. Raises NoPinningError if the first has none."""
    if not hasattr(os, "sched_setaffinity"):
        raise NoPinningError("this system cannot pin a process")
    allowed = frozenset(os.sched_getaffinity(0))
    nodes = {gpu: gpu.node_cpus() for gpu in gpus}
    if not nodes[gpus[0]]:
        raise NoPinningError("NVML does not say which CPUs are near the card")
    if not nodes[gpus[0]] & allowed:
        raise NoPinningError(
            f"the card's node has CPUs {cpu_list(nodes[gpus[0]])}, and perfwatch may use {cpu_list(allowed)}"
        )
    return {gpu: node & allowed for gpu, node in nodes.items()}


@contextmanager
def pinned(cpus: frozenset[int]) -> Iterator[None]:
    """This thread, and so the fork servers that it starts, where torch counts the CPUs once and for all."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def cpu_list(cpus: frozenset[int]) -> str:
    """As taskset and nvidia-smi write it: 0-3,8."""
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))

"""How a case's trials are sized and ordered. Both sides always get the same plan."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from perfwatch.model.run import Role

PROCESSES_PER_BLOCK = 4  # on each side
SAMPLE_SECONDS = 0.001  # short enough that most samples escape the OS scheduler
TURN_SECONDS = 0.012
TRIAL_SECONDS = 0.5
MOST_SAMPLES_PER_TURN = 16
MOST_ROUNDS = 12
FEWEST_ROUNDS = 4
SLOW_TRIAL_SECONDS = 1.0  # slow calls get only the rounds that fill this
WARM_UP_LIMIT = 2.0
MOST_TOGETHER = 2 * PROCESSES_PER_BLOCK
CUDA_CONTEXT_BYTES = 2**30
USABLE_HOST_MEMORY, USABLE_GPU_MEMORY = 0.8, 0.9

Slot = tuple[Role, int]


@dataclass(frozen=True)
class Scouted:
    """What one run of the case, alone on the machine, showed."""

    copies: int = 1
    number: int | None = None  # calls in a sample, where the benchmark or its timer fixes that
    sample_seconds: float | None = None
    seconds_per_call: float | None = None  # None for a case that is not timed
    seconds_per_turn: float = 0  # for one sample, with whatever goes on around it
    steady_at_once: bool = False  # its first turn was a warm-up in itself, and the second no faster
    host_bytes: int = 0
    gpu_bytes: int = 0


@dataclass
class Plan:
    copies: int
    number: int  # calls in a sample
    count: int  # samples in a turn
    rounds: int
    turn_seconds: float
    together: int  # processes alive at once
    warm_up_limit: float = WARM_UP_LIMIT


def make_plan(
    scouted: Sequence[Scouted], free_host_bytes: int, free_gpu_bytes: int | None, wanted: int = MOST_TOGETHER
) -> Plan:
    room = max(1, _room_for_processes(scouted, free_host_bytes, free_gpu_bytes))
    together = next(size for size in (wanted, 8, 4, 2, 1) if size <= room)
    slowest = max(scouted, key=lambda side: side.seconds_per_call or 0)
    if slowest.seconds_per_call is None:
        return Plan(copies=1, number=1, count=1, rounds=1, turn_seconds=0, together=together)

    per_call = max(slowest.seconds_per_call, 1e-7)
    around = max(0, slowest.seconds_per_turn - per_call * (slowest.number or 1))
    number = slowest.number or max(1, round((slowest.sample_seconds or SAMPLE_SECONDS) / per_call))
    per_sample = around + number * per_call
    copies = min(side.copies for side in scouted)
    count = max(1, min(MOST_SAMPLES_PER_TURN, int(TURN_SECONDS / per_sample)))
    if count > copies:
        count -= count % copies
    turn = count * per_sample
    fewest = min(FEWEST_ROUNDS, math.ceil(SLOW_TRIAL_SECONDS / turn))
    rounds = max(fewest, min(MOST_ROUNDS, int(TRIAL_SECONDS / turn)))
    # For a slow call, seeing again that it is steady would cost as much as its samples.
    warm_up_limit = 0 if all(side.steady_at_once for side in scouted) else WARM_UP_LIMIT
    return Plan(copies, number, count, rounds, turn, together, warm_up_limit)


def _room_for_processes(
    scouted: Sequence[Scouted], free_host_bytes: int, free_gpu_bytes: int | None
) -> float:
    room = USABLE_HOST_MEMORY * free_host_bytes / max(1, *(side.host_bytes for side in scouted))
    gpu_bytes = max(side.gpu_bytes for side in scouted)
    if gpu_bytes and free_gpu_bytes is not None:
        room = min(room, USABLE_GPU_MEMORY * free_gpu_bytes / (gpu_bytes + CUDA_CONTEXT_BYTES))
    return room


def balanced_order(slots: Sequence[Slot], chance: random.Random) -> list[Slot]:
    """ABBA BAAB…, with a random side as A and its processes shuffled: steady drift favours neither."""
    roles = list(dict.fromkeys(role for role, _ in slots))
    chance.shuffle(roles)
    queues = [[slot for slot in slots if slot[0] == role] for role in roles]
    for queue in queues:
        chance.shuffle(queue)
    order: list[Slot] = []
    for position, pair in enumerate(zip(*queues, strict=True)):
        order += reversed(pair) if position.bit_count() % 2 else pair
    return order

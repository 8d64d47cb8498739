"""Raw samples as bytes: the number of trials, each one's length (uint32), then all samples (float64).

A thinned result has 0 for that number, then each trial's median. Little-endian.
Stored data is in this form, so it cannot change.
"""

import itertools
import struct
from collections.abc import Iterable

_THINNED = bytes(4)


def pack(trials: list[list[float]]) -> bytes:
    lengths = [len(trial) for trial in trials]
    layout = f"<{1 + len(trials)}I{sum(lengths)}d"
    return struct.pack(layout, len(trials), *lengths, *itertools.chain.from_iterable(trials))


def pack_medians(medians: Iterable[float]) -> bytes:
    return _THINNED + b"".join(struct.pack("<d", median) for median in medians)


def is_thinned(packed: bytes) -> bool:
    return packed.startswith(_THINNED)


def unpack(packed: bytes) -> list[list[float]]:
    if is_thinned(packed):
        return [[median] for (median,) in struct.iter_unpack("<d", packed[4:])]
    (count,) = struct.unpack_from("<I", packed)
    lengths = struct.unpack_from(f"<{count}I", packed, 4)
    values = iter(struct.unpack_from(f"<{sum(lengths)}d", packed, 4 + 4 * count))
    return [list(itertools.islice(values, length)) for length in lengths]

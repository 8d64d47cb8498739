"""Raw samples as bytes: the number of trials, each one's length (uint32), then all samples (float64).

Little-endian. Stored data is in this form, so it cannot change.
"""

import itertools
import struct


def pack(trials: list[list[float]]) -> bytes:
    lengths = [len(trial) for trial in trials]
    layout = f"<{1 + len(trials)}I{sum(lengths)}d"
    return struct.pack(layout, len(trials), *lengths, *itertools.chain.from_iterable(trials))


def unpack(packed: bytes) -> list[list[float]]:
    (count,) = struct.unpack_from("<I", packed)
    lengths = struct.unpack_from(f"<{count}I", packed, 4)
    values = iter(struct.unpack_from(f"<{sum(lengths)}d", packed, 4 + 4 * count))
    return [list(itertools.islice(values, length)) for length in lengths]

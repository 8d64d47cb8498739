"""Names for a parameter's values that are the same in every process, and on both sides."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence

LONGEST_LABEL = 120
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def labels_of(values: Sequence[object], portable: Callable[[str], str]) -> list[str]:
    """Distinct, and short. Text goes without quotes, unless that would make "1" and 1 alike."""
    shown = [_shown(value) for value in values]
    plain = [v if isinstance(v, str) and v.isprintable() else label for v, label in zip(values, shown)]
    labels = [portable(label) for label in (plain if len(set(plain)) == len(set(shown)) else shown)]
    total, seen = Counter(labels), Counter[str]()
    distinct = []
    for label in labels:
        distinct.append(_shortened(f"{label} ({seen[label]})" if total[label] > 1 else label))
        seen[label] += 1
    return distinct


def _shown(value: object) -> str:
    if isinstance(value, (set, frozenset)) and value:  # its order follows the hash seed
        return f"{{{', '.join(sorted(map(_shown, value)))}}}"
    return repr(value) if isinstance(value, str) else _ADDRESS.sub("", repr(value))


def _shortened(label: str) -> str:
    if len(label) <= LONGEST_LABEL:
        return label
    return f"{label[: LONGEST_LABEL - 9]}…{hashlib.sha256(label.encode()).hexdigest()[:8]}"

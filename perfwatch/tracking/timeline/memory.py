"""Years of runs take most of a second to read and order, and the next request needs the same ones."""

import threading
from typing import NamedTuple
from weakref import WeakKeyDictionary

from perfwatch.store.database import Database
from perfwatch.tracking.timeline.cases import Roll
from perfwatch.tracking.timeline.lines import Chronicle

MOST_ROWS = 200_000  # of about 300 bytes each; the last project's are kept in any case


class Known(NamedTuple):
    """What earlier timelines of a project have read. It holds no connection, and threads share it."""

    chronicle: Chronicle | None = None
    roll: Roll | None = None

    @property
    def rows(self) -> int:
        return (self.chronicle.rows if self.chronicle else 0) + len(self.roll.by_series if self.roll else ())


_lock = threading.Lock()
_known: WeakKeyDictionary[Database, dict[str, Known]] = WeakKeyDictionary()


def recall(database: Database, project: str) -> Known:
    """Best before a snapshot begins: what is newer than that is of no use to it."""
    with _lock:
        return _known.get(database, {}).get(project, Known())


def remember(database: Database, project: str, read: Known) -> None:
    """Never what was read in a writing transaction, which may yet be rolled back."""
    with _lock:
        kept = _known.setdefault(database, {})
        # A slow reader may put back an older one, which the next brings up to date again.
        meanwhile = kept.pop(project, Known())
        kept[project] = Known(read.chronicle or meanwhile.chronicle, read.roll or meanwhile.roll)
        while len(kept) > 1 and sum(each.rows for each in kept.values()) > MOST_ROWS:
            del kept[next(iter(kept))]

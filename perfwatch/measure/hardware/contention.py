"""How far a trial was kept from the CPU, by the counters that Linux keeps. Without one, its share is None."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")
# Below these, one turn of the scheduler would pass for heavy contention.
LEAST_RUN_NANOSECONDS = 50_000_000
FEWEST_TICKS = 20
FEWEST_PERIODS = 3


class Tally(NamedTuple):
    """Two counters in one unit: what was lost, and the whole that it is a part of."""

    lost: int = 0
    whole: int = 0

    def since(self, earlier: "Tally") -> "Tally":
        return Tally(self.lost - earlier.lost, self.whole - earlier.whole)

    def share(self, least_whole: int) -> float | None:
        return round(min(max(self.lost / self.whole, 0), 1), 3) if self.whole >= least_whole else None


class Contention(NamedTuple):
    wait: float | None = None
    steal: float | None = None
    throttled: float | None = None


class ContentionMeter:
    """From its making on. A thread's counters end with it, so poll it while processes come and go."""

    def __init__(self, pids: Iterable[int]) -> None:
        self._first = _threads(pids)
        self._last = dict(self._first)
        self._steal, self._quotas = _steal(), _quotas()

    def poll(self, pids: Iterable[int]) -> None:
        self._last |= _threads(pids)

    def read(self) -> Contention:
        threads = [last.since(self._first.get(thread, Tally())) for thread, last in self._last.items()]
        waited = Tally(sum(each.lost for each in threads), sum(each.whole for each in threads))
        quotas = [now.since(self._quotas.get(group, now)) for group, now in _quotas().items()]
        throttled = [share for each in quotas if (share := each.share(FEWEST_PERIODS)) is not None]
        return Contention(
            waited.share(waited.lost + LEAST_RUN_NANOSECONDS),
            _steal().since(self._steal).share(FEWEST_TICKS),
            max(throttled, default=None),
        )


def _threads(pids: Iterable[int]) -> dict[str, Tally]:
    """By thread, the nanoseconds in a run queue, of those in one or on a CPU."""
    found = {}
    for pid in pids:
        with suppress(OSError):  # it has just ended
            for thread in (PROC / str(pid) / "task").iterdir():
                with suppress(OSError, ValueError):
                    ran, waited, _ = map(int, (thread / "schedstat").read_bytes().split())
                    found[thread.name] = Tally(waited, ran + waited)
    return found


def _steal() -> Tally:
    """Stolen ticks, of those in which the CPUs that we may use had work."""
    stolen = busy = 0
    with suppress(OSError, ValueError, AttributeError):  # the last where there are no affinities
        ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        for name, *ticks in map(str.split, (PROC / "stat").read_text().splitlines()):
            if name in ours:
                user, nice, system, _idle, _for_io, irq, softirq, steal = map(int, ticks[:8])
                stolen, busy = stolen + steal, busy + user + nice + system + irq + softirq + steal
    return Tally(stolen, busy)


def _quotas() -> dict[Path, Tally]:
    """By cgroup, the periods in which it was throttled. Only one with a quota counts any."""
    found = {}
    for group in _cgroups():
        with suppress(OSError, ValueError, KeyError):
            counters = dict(map(str.split, (group / "cpu.stat").read_text().splitlines()))
            found[group] = Tally(int(counters["nr_throttled"]), int(counters["nr_periods"]))
    return found


def _cgroups() -> Iterator[Path]:
    """Ours and those above it, whose quotas bind it too. A container may show only its own, as the root."""
    with suppress(OSError, ValueError):
        for line in (PROC / "self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):  # the first is version 2
                own = Path(path.lstrip("/"))
                yield from (CGROUPS / controllers / each for each in (own, *own.parents))

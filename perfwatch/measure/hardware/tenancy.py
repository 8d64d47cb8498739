"""Tells perfwatch's own processes on a card from strangers.

NVML may give ids that mean nothing here: in a container, older drivers give the host's. Then none is
recognised, and they are counted against those of our processes that have started CUDA.
"""

import time
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

CUDA_DEVICES = ("/dev/nvidia-uvm", "/dev/dxg")  # CUDA opens one, on Linux or under WSL. NVML alone does not.
LINGERING_SECONDS = 15  # for which NVML may list a process that has ended, while its memory is freed
PIDS_SHOWN = 3


def has_started_cuda(pid: int) -> bool:
    """True also if its files are closed to us, since a wrong False would void sound trials."""
    try:
        descriptors = list(Path(f"/proc/{pid}/fd").iterdir())
    except OSError as error:
        return isinstance(error, PermissionError)
    return any(map(_is_cuda_device, descriptors))


def _is_cuda_device(descriptor: Path) -> bool:
    try:
        return str(descriptor.readlink()) in CUDA_DEVICES
    except OSError as error:
        return isinstance(error, PermissionError)


class Tenancy:
    def __init__(self) -> None:
        self.told_by: Literal["id", "count"] | None = None  # None until one of ours has been listed
        self._earlier: set[int] = set()  # on a card before anything of ours was
        self._ours: set[int] = set()  # ever seen among our processes
        self._workers: list[psutil.Process] = []
        self._on_cuda: set[int] = set()
        self._lingering: list[float] = []  # when each of those ended that may still be listed
        self._accepted: frozenset[int] = frozenset()  # the last listing that held no stranger

    def begin(self) -> None:
        """For a new session. Ids are used again in time, so an old one's are forgotten."""
        self._earlier, self._ours, self._on_cuda = set(), set(), set()
        self._lingering, self._accepted = [], frozenset()

    def note_earlier(self, listed: Set[int]) -> None:
        self._earlier |= listed - self._alive()

    def note_worker(self, pid: int) -> None:
        self._ours.add(pid)
        with suppress(psutil.Error):
            self._workers = [*filter(psutil.Process.is_running, self._workers), psutil.Process(pid)]

    def note_ours(self, pids: Set[int]) -> None:
        """For processes that come and go: one may be listed after it has ended."""
        self._ours |= pids
        if self.told_by != "id":
            self._on_cuda.update(filter(has_started_cuda, pids - self._on_cuda))

    def strangers(self, listed: Set[int], most_contexts: int) -> str | None:
        """Describes them, if there are any. `most_contexts` stands in where none of ours is seen on CUDA."""
        if listed == self._accepted:
            return None
        why = _by_id(listed & self._earlier)
        if why is None:
            alive = self._alive()
            self._ours |= alive
            if listed & alive or (listed and listed <= self._ours):
                self.told_by, why = "id", _by_id(listed - self._ours)
            else:
                why = self._by_count(listed, set(filter(has_started_cuda, alive)), most_contexts)
        if why is None:
            self._accepted = frozenset(listed)
        return why

    def _alive(self) -> set[int]:
        """A worker that a daemon started, as in `docker run`, is no descendant of this process."""
        alive = {process.pid for process in psutil.Process().children(recursive=True)}
        for worker in self._workers:
            if worker.pid not in alive and worker.is_running():
                with suppress(psutil.Error):
                    alive.update(process.pid for process in (worker, *worker.children(recursive=True)))
        return alive

    def _by_count(self, listed: Set[int], on_cuda: set[int], most_contexts: int) -> str | None:
        now, delisted = time.monotonic(), len(self._accepted - listed)
        ended = self._lingering + [now] * len(self._on_cuda - on_cuda)
        self._lingering = [moment for moment in ended[delisted:] if now - moment < LINGERING_SECONDS]
        self._on_cuda = on_cuda
        # One that has ended explains only an id that was listed before.
        ours = (len(on_cuda) or most_contexts) + min(len(self._lingering), len(listed & self._accepted))
        if len(listed) > ours:
            return f"another process was using the GPU ({len(listed)} were on it, and perfwatch had {ours})"
        if listed:
            self.told_by = self.told_by or "count"
        return None


def _by_id(strangers: Set[int]) -> str | None:
    shown = ", ".join(map(str, sorted(strangers)[:PIDS_SHOWN]))
    return f"another process was using the GPU (pid {shown})" if strangers else None

"""The locks that keep two perfwatches off one card."""

import fcntl
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.measure.progress import Progress, Step

LOCK_POLL_SECONDS = 0.05


class DeviceLock:
    """One holder for each device, whichever user it runs as. No program that the holder starts inherits it.

    Not a `FileLock`, which refuses a file that another user made in /tmp.
    """

    def __init__(self, lock_dir: Path, device: str) -> None:
        self._path = lock_dir / f"perfwatch-{device}.lock"
        self._descriptor: int | None = None

    def take_if_free(self) -> bool:
        try:
            descriptor = self._open()
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(descriptor)
                raise
        except BlockingIOError:
            return False
        except OSError as error:
            raise PerfwatchError(
                f"cannot lock {self._path}: {error.strerror}; PERFWATCH_LOCK_DIR chooses the folder"
            ) from None
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough while a fork has a copy
            os.close(descriptor)

    def _open(self) -> int:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            # Without O_CREAT, which Linux may refuse for another user's file in /tmp.
            return os.open(self._path, os.O_RDWR | os.O_NOFOLLOW)
        with suppress(PermissionError):  # some file systems have no modes
            os.fchmod(descriptor, 0o666)  # whatever the umask
        return descriptor


class Holding:
    """The locks of one session, which learns only from its cases how many it needs.

    It never waits for a device while holding one that sorts after it, so no two can wait for each other.
    """

    def __init__(self, lock_dir: Path, progress: Progress) -> None:
        self._lock_dir, self._progress = lock_dir, progress
        self._locks: dict[str, DeviceLock] = {}

    def __contains__(self, device: str) -> bool:
        return device in self._locks

    def add(self, devices: Collection[str]) -> None:
        """Nothing may be running on those that it holds, since it may let go of them while it waits."""
        for device in sorted({*self._locks, *devices}):
            if device in self._locks:
                continue
            lock = DeviceLock(self._lock_dir, device)
            if not lock.take_if_free():
                for later in [held for held in self._locks if held > device]:
                    self._locks.pop(later).release()
                self._progress(Step(f"Waiting for another perfwatch to finish with {device}"))
                while not lock.take_if_free():
                    time.sleep(LOCK_POLL_SECONDS)
            self._locks[device] = lock

    def close(self) -> None:
        while self._locks:
            self._locks.popitem()[1].release()

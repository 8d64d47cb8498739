"""Checkouts and builds, kept between commands and shared between concurrent ones."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock, Timeout

CHECKOUTS_KEPT = 16  # on each shelf, so that a day's cheap checkouts do not push out a dear build
UNFINISHED_KEPT = 4  # for their logs

Shelf = Literal["checkouts", "builds", "runtimes"]


def key_of(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:24]


@contextmanager
def cached_folder(
    cache: Path,
    key: str,
    fill: Callable[[Path], None],
    shelf: Shelf = "checkouts",
    on_wait: Callable[[], None] = lambda: None,
) -> Iterator[Path]:
    """A folder that `fill` has run to its end on. One that it left half done is never served."""
    folder, locks = cache / shelf / key, cache / "locks"
    folder.parent.mkdir(parents=True, exist_ok=True)
    locks.mkdir(exist_ok=True)
    with (locks / f"{key}.use").open("w") as in_use:
        fcntl.flock(in_use, fcntl.LOCK_SH)
        try:
            with _filling(FileLock(locks / f"{key}.fill"), on_wait):
                if not _is_complete(folder):
                    shutil.rmtree(folder, ignore_errors=True)
                    folder.mkdir()
                    fill(folder)
                (folder / "complete").touch()
                folder.touch()
        finally:
            _make_room(cache, shelf)
        yield folder


def trim(cache: Path, most_bytes: float) -> None:
    """Keeps the folders that were used last, as far as they fit."""
    for folder in _newest_first(cache, *get_args(Shelf)):
        most_bytes -= _size(folder)
        if most_bytes < 0:
            _evict(folder)


@contextmanager
def _filling(lock: FileLock, on_wait: Callable[[], None]) -> Iterator[None]:
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        on_wait()
        held = lock.acquire()
    with held:
        yield


def _is_complete(folder: Path) -> bool:
    return (folder / "complete").exists()


def _make_room(cache: Path, shelf: Shelf) -> None:
    """Failures are counted apart, or a run of broken commits would push out every good build."""
    folders = _newest_first(cache, shelf)
    complete = list(filter(_is_complete, folders))
    unfinished = [folder for folder in folders if folder not in complete]
    for stale in (*complete[CHECKOUTS_KEPT:], *unfinished[UNFINISHED_KEPT:]):
        _evict(stale)


def _newest_first(cache: Path, *shelves: Shelf) -> list[Path]:
    last_used = {}
    for folder in (folder for shelf in shelves for folder in cache.glob(f"{shelf}/*")):
        with suppress(FileNotFoundError):  # another perfwatch is evicting too
            last_used[folder] = folder.stat().st_mtime
    return sorted(last_used, key=last_used.__getitem__, reverse=True)


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(Path(parent, name)).st_size
    return total


def _evict(folder: Path) -> None:
    with (folder.parents[1] / "locks" / f"{folder.name}.use").open("w") as lock, suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        (folder / "complete").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)

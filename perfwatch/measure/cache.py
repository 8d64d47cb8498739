"""Built checkouts, kept between commands and shared between concurrent ones."""

import fcntl
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

CHECKOUTS_KEPT = 16


@contextmanager
def cached_folder(cache: Path, key: str, fill: Callable[[Path], None]) -> Iterator[Path]:
    """A folder that `fill` has run to its end on. One that it left half done is never served."""
    checkouts, locks = cache / "checkouts", cache / "locks"
    checkouts.mkdir(parents=True, exist_ok=True)
    locks.mkdir(exist_ok=True)
    folder = checkouts / key
    with (locks / f"{key}.use").open("w") as in_use:
        fcntl.flock(in_use, fcntl.LOCK_SH)
        with FileLock(locks / f"{key}.fill"):
            if not (folder / "complete").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
            (folder / "complete").touch()
            folder.touch()
        _evict(checkouts, locks)
        yield folder


def _evict(checkouts: Path, locks: Path) -> None:
    last_used = {}
    for folder in checkouts.iterdir():
        with suppress(FileNotFoundError):  # another perfwatch is evicting too
            last_used[folder] = folder.stat().st_mtime
    for folder in sorted(last_used, key=last_used.__getitem__)[:-CHECKOUTS_KEPT]:
        with (locks / f"{folder.name}.use").open("w") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (folder / "complete").unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)

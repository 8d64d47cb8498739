"""An agent's own folder: its clone, its builds, and the reports that the service has yet to take."""

import fcntl
import hashlib
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from perfwatch.model.job import Report

ABANDONED_AFTER_SECONDS = 30 * 86_400


@dataclass
class Workspace:
    folder: Path
    number: int  # among the agents that share a cache and a token
    _unwritten: Report | None = field(default=None, init=False)

    @property
    def repository(self) -> Path:
        return self.folder / "repository"

    @property
    def builds(self) -> Path:
        return self.folder / "builds"

    @contextmanager
    def job_folder(self) -> Iterator[Path]:
        self.folder.touch()
        with tempfile.TemporaryDirectory(prefix="job-", dir=self.folder, ignore_cleanup_errors=True) as name:
            yield Path(name)

    def spool(self, report: Report) -> None:
        """Whole or not at all, also if the power fails. What the disk does not take is kept in memory."""
        try:
            self._write(report)
            self._unwritten = None
        except OSError:
            self._unwritten = report

    def make_safe(self) -> bool:
        """Whether its report, if it has one, would outlast the agent. The disk may have room by now."""
        if self._unwritten:
            self.spool(self._unwritten)
        return self._unwritten is None

    def spooled(self) -> Report | None:
        """An agent claims no job while it has one, so there is never a second."""
        try:
            return self._unwritten or Report.model_validate_json(self._spooled.read_bytes())
        except (FileNotFoundError, ValidationError):  # a damaged one must not stop every later start
            return None

    def unspool(self) -> None:
        self._unwritten = None
        self._spooled.unlink(missing_ok=True)

    def _write(self, report: Report) -> None:
        partial = self.folder / "report.partial"
        with partial.open("w", encoding="utf-8") as file:
            file.write(report.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._spooled)

    @property
    def _spooled(self) -> Path:
        return self.folder / "report.json"


@contextmanager
def open_workspace(cache: Path, server: str, token: str) -> Iterator[Workspace]:
    """The first that no running agent has, so that one which starts again finds what it left.

    Each token has its own, so that what a pull request built is never measured for history.
    """
    root = cache.resolve() / "agents"
    root.mkdir(parents=True, exist_ok=True)
    name = hashlib.sha256(f"{server} {token}".encode()).hexdigest()[:12]
    for number in itertools.count(1):
        with _taken(root / f"{name}-{number}") as folder:
            if folder:
                folder.mkdir(mode=0o700, exist_ok=True)
                folder.touch()
                _tidy(root, folder)
                yield Workspace(folder, number)
                return


@contextmanager
def _taken(folder: Path) -> Iterator[Path | None]:
    with folder.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None
        else:
            yield folder


def _tidy(root: Path, own: Path) -> None:
    for left_by_a_crash in own.glob("job-*"):
        shutil.rmtree(left_by_a_crash, ignore_errors=True)
    for folder in root.iterdir():
        with suppress(OSError):  # another user's, or another agent is tidying too
            if folder.is_dir() and time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                with _taken(folder) as unused:
                    if unused:
                        shutil.rmtree(unused)

"""The commits of a project's remote, without their files. Each replica keeps its own."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from perfwatch.model.investigation import GraphCommit
from perfwatch.model.run import MOST_ANCESTORS
from perfwatch.settings import Settings
from perfwatch.tracking.clone import BRANCHES, Clone
from perfwatch.tracking.commit_graph import commit_graph

MOST_COMMITS_BISECTED = 50_000


class Mirror(Clone):
    def obtain(self, *shas: str) -> bool:
        """False if no branch of the remote has them."""
        if self.has(*shas):
            return True
        self.set_up(shas[0])
        self.fetch(BRANCHES, commits_only=True)
        return self.has(*shas)

    def chain(self, tip: str) -> dict[str, GraphCommit]:
        """By first parent, the tip first."""
        return commit_graph(self.git, "--first-parent", f"--max-count={MOST_ANCESTORS}", tip)

    def between(self, good: str, bad: str) -> dict[str, GraphCommit] | None:
        """None if the remote lacks either, or they are too far apart."""
        if not self.obtain(good, bad):
            return None
        graph = commit_graph(self.git, f"--max-count={MOST_COMMITS_BISECTED}", f"{good}..{bad}")
        descends = any(good in commit.parents for commit in graph.values())
        return graph if descends and len(graph) < MOST_COMMITS_BISECTED else None


@contextmanager
def mirror_of(url: str, settings: Settings, patience: float = -1) -> Iterator[Mirror]:
    """Raises TimeoutError if it is in use for longer than `patience` seconds. By default it waits."""
    folder = _folder(url, settings)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock"), timeout=patience):
        yield Mirror(folder, url, settings.git_credentials)


def remove_mirrors(settings: Settings, unfetched_since: datetime, in_use: Iterable[str]) -> None:
    """Those of other URLs. Another service may share the folder, so one that is still fetched stays."""
    kept = {_folder(url, settings) for url in in_use}
    for folder in {each.parent for each in settings.cache_dir.glob("remotes/*/.git")} - kept:
        with suppress(Timeout, FileNotFoundError), FileLock(folder.with_suffix(".lock"), blocking=False):
            if (folder / ".git").stat().st_mtime < unfetched_since.timestamp():
                shutil.rmtree(folder)


def _folder(url: str, settings: Settings) -> Path:
    return settings.cache_dir / "remotes" / hashlib.sha256(url.encode()).hexdigest()[:24]

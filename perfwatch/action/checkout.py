"""The job's clone, which is usually detached and one commit deep, and what it lacks."""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from pydantic import SecretStr

from perfwatch.action.workflow import Workflow
from perfwatch.errors import PerfwatchError
from perfwatch.git import GitError
from perfwatch.measure.repository import Repository, Revision
from perfwatch.tracking.clone import Clone

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")


def git_credentials(workflow: Workflow, token: SecretStr | None) -> SecretStr | None:
    """They hold for GitHub's host alone, whichever remote the clone names."""
    scheme, _, host = workflow.server_url.partition("://")
    return token and SecretStr(f"{scheme}://x-access-token:{quote(token.get_secret_value(), safe='')}@{host}")


@dataclass(frozen=True)
class Checkout:
    repository: Repository
    url: str
    credentials: SecretStr | None

    @classmethod
    def find(cls, workflow: Workflow, folder: str, token: SecretStr | None) -> "Checkout":
        try:
            repository = Repository.containing(workflow.workspace / folder)
        except PerfwatchError as error:
            raise PerfwatchError(f"{error}. Put actions/checkout first, on a runner that has git") from None
        url = repository.ask("remote", "get-url", "origin") or f"{workflow.server_url}/{workflow.repository}"
        return cls(repository, url, git_credentials(workflow, token))

    @property
    def holds_credentials(self) -> bool:
        return _holds_credentials(self._clone)

    def revision(self, sha: str, label: str) -> Revision:
        try:
            _fetch(self._clone, sha)
        except GitError as error:
            raise PerfwatchError(
                f"cannot fetch {sha[:8]}, which the clone lacks: {error}. Give the job `contents: read`, "
                "or actions/checkout `fetch-depth: 2`"
            ) from None
        self._fetch_submodules(sha)
        return Revision(self.repository, label, sha)

    def parents(self, sha: str) -> list[str]:
        """From the commit itself, since git hides those of a shallow clone's oldest."""
        header = self.repository.git("cat-file", "commit", sha).partition("\n\n")[0]
        return re.findall(r"(?m)^parent (\w+)$", header)

    def ancestors(self, sha: str, count: int, scratch: Path) -> list[str]:
        """By first parents. They are fetched apart from the clone, so as to come without their files."""
        listing = ("rev-list", "--first-parent", "--skip=1", f"--max-count={count}", sha, "--")
        if not self.repository.is_shallow:
            return self.repository.git(*listing).split()
        with tempfile.TemporaryDirectory(prefix="perfwatch-", dir=scratch) as folder:
            commits = replace(self._clone, folder=Path(folder))
            commits.set_up(sha)
            commits.git(*_FETCH, "--filter=tree:0", f"--depth={count + 1}", "origin", sha)
            return commits.git(*listing).split()

    @property
    def _clone(self) -> Clone:
        return Clone(self.repository.root, self.url, self.credentials)

    def _fetch_submodules(self, sha: str) -> None:
        """Of those that the workflow checked out, the commits that this side pins."""
        root = self.repository.root
        for name, pinned in Revision(self.repository, sha, sha).submodules.items():
            nested = Repository((root / name).resolve())
            if nested.root.is_relative_to(root) and (nested.root / ".git").exists():
                with suppress(GitError):  # measuring then says which commit is missing
                    url = nested.git("remote", "get-url", "origin")
                    _fetch(Clone(nested.root, url, self.credentials), pinned)
                    replace(self, repository=nested)._fetch_submodules(pinned)


def _holds_credentials(clone: Clone) -> bool:
    """As actions/checkout leaves them, unless it is told not to."""
    headers = Repository(clone.folder).ask("config", "--get-urlmatch", "http.extraHeader", clone.url)
    return "authorization:" in (headers or "").lower()


def _fetch(clone: Clone, sha: str) -> None:
    if clone.has(sha):
        return
    if _holds_credentials(clone):  # GitHub refuses a request that has two
        clone = replace(clone, credentials=None)
    depth = ["--depth=1"] if Repository(clone.folder).is_shallow else []
    clone.git(*_FETCH, *depth, "--", clone.url, sha)

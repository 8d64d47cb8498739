"""Where a git repository puts the commits that files name."""

import bisect
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from itertools import islice

from perfwatch.caching import cached_property
from perfwatch.errors import InvalidError
from perfwatch.model.fields import LONGEST_NAME, storable
from perfwatch.model.investigation import GraphCommit
from perfwatch.model.run import MOST_ANCESTORS, USUAL_DEFAULT_BRANCHES, Commit
from perfwatch.tracking.commit_graph import commit_graph

MOST_COMMITS = 500_000
_REF_START = re.compile("^refs/(heads|remotes/origin|remotes)/")
_PULL_REQUEST = re.compile(r"pull/\d+/(merge|head)")


@dataclass
class Placer:
    """With no arguments, it knows no commit."""

    git: Callable[..., str] | None = None
    remote_head: str | None = None  # the default branch, where the remote has said so
    checked_out: str | None = None
    project: str | None = None

    def full_hash(self, written: str) -> str | None:
        """None if the repository has no such commit."""
        start = bisect.bisect_left(self._hashes, written)
        found = [sha for sha in self._hashes[start : start + 2] if sha.startswith(written)]
        if len(found) > 1:
            raise InvalidError(f"several commits begin with {written}; give more of the hash")
        return found[0] if found else None

    @cached_property
    def default_branch(self) -> str | None:
        names = {name for name, _ in self._tips}
        likely = (self.remote_head, *USUAL_DEFAULT_BRANCHES, self.checked_out)
        return next((name for name in likely if name in names), None)

    def is_pull_request(self, sha: str) -> bool:
        return bool(_PULL_REQUEST.fullmatch(self._branch_of.get(sha, "")))

    def knows(self, sha: str) -> bool:
        return sha in self._graph

    def placed(self, sha: str, *told: Container[str]) -> Commit:
        """Its chain ends at the first commit whose own chain has been `told`."""
        ancestors = []
        for ancestor in islice(self._chain(sha), 1, MOST_ANCESTORS + 1):
            ancestors.append(ancestor)
            if any(ancestor in each for each in told):
                break
        known = self._graph[sha]
        return Commit(
            sha=sha,
            ancestors=ancestors,
            branch=self._branch_of.get(sha),
            time=known.time,
            subject=known.subject,
        )

    @cached_property
    def _graph(self) -> dict[str, GraphCommit]:
        # At once: a process for each of a thousand commits would take longer than the rest of the import.
        return commit_graph(self.git, "--all", f"--max-count={MOST_COMMITS}") if self.git else {}

    @cached_property
    def _hashes(self) -> list[str]:
        return sorted(self._graph)

    @cached_property
    def _tips(self) -> list[tuple[str, str]]:
        """Each branch's name and commit, and those of pull requests as GitHub's checkout names them."""
        refs = ("refs/heads", "refs/remotes/origin", "refs/remotes/pull")
        listed = self.git("for-each-ref", "--format=%(objectname) %(refname)", *refs) if self.git else ""
        named = (line.partition(" ") for line in listed.split("\n") if line)
        return [(name, sha) for sha, _, ref in named if (name := _REF_START.sub("", ref)) != "HEAD"]

    @cached_property
    def _branch_of(self) -> dict[str, str]:
        """The branch that has each commit among its first parents, the default one before any other."""
        branch_of: dict[str, str] = {}
        for name, tip in sorted(self._tips, key=lambda tip: tip[0] != self.default_branch):
            for sha in self._chain(tip):
                if sha in branch_of:
                    break
                branch_of[sha] = storable(name, LONGEST_NAME)
        return branch_of

    def _chain(self, sha: str) -> Iterator[str]:
        yield sha
        while (commit := self._graph.get(sha)) and commit.parents:
            sha = commit.parents[0]
            yield sha

"""Reads the user's repository. Nothing here writes to it, not even to refresh its index."""

import os
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.git import GitError, git, git_bytes
from perfwatch.model.fields import LONGEST_NAME, storable
from perfwatch.model.run import ANCESTORS_RECORDED, Commit

WORKING_TREE = "working tree"
_DEEPEN = "This clone is shallow: fetch more with `git fetch --unshallow`."


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def containing(cls, folder: Path) -> "Repository":
        try:
            return cls(Path(git(folder, "rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            raise PerfwatchError(
                f"perfwatch measures commits, so run it in a git repository ({error})"
            ) from None

    def git(self, *arguments: str) -> str:
        return git(self.root, *arguments)

    def ask(self, *arguments: str) -> str | None:
        """For questions that git answers with a failure when the answer is "none"."""
        try:
            return self.git(*arguments) or None
        except GitError:
            return None

    @property
    def common_folder(self) -> Path:
        """The .git that all its worktrees share."""
        return (self.root / self.git("rev-parse", "--git-common-dir")).resolve()

    @property
    def project_name(self) -> str:
        """`owner/name` from the remote, or else the folder's name."""
        url = self.ask("remote", "get-url", "origin") or ""
        hosted = re.fullmatch(r"(?:\w+://[^/]+/|[^/]+:(?!//))(.+?)(?:\.git)?/?", url)
        common = self.common_folder
        folder = common.parent if common.name == ".git" else self.root  # the same for every worktree
        return storable(hosted[1] if hosted else folder.name or "root", LONGEST_NAME)

    @property
    def default_branch(self) -> str | None:
        """The remote's HEAD, which a clone made for CI often lacks."""
        ref = self.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
        return ref and storable(ref.removeprefix("refs/remotes/origin/"), LONGEST_NAME)

    def revision(self, name: str) -> "Revision":
        # In two steps, since a name such as ":/message" would swallow the suffix.
        found = self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        sha = found and re.fullmatch("[0-9a-f]+", found) and self.ask("rev-parse", f"{found}^{{commit}}")
        if sha:
            return Revision(self, name, sha)
        if self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"origin/{name}"):
            hint = f"Did you mean origin/{name}?"
        elif name == "HEAD":
            hint = "Make a first commit."
        else:
            hint = _DEEPEN if self.is_shallow else ""
        raise PerfwatchError(f"{name!r} is not a commit in {self.root}. {hint}".strip())

    def working_tree(self) -> "Revision":
        sha = self.revision("HEAD").sha
        dirty = bool(self.git("status", "--porcelain", "--untracked-files=normal"))
        return Revision(self, WORKING_TREE if dirty else "HEAD", sha, dirty)

    def pair(self, base: str, head: str | None) -> tuple["Revision", "Revision"]:
        """As `git diff` reads its arguments."""
        dots = re.fullmatch(r"(.*?)(\.\.\.?)(.*)", base)
        if dots is None:
            return self.revision(base), self.working_tree() if head is None else self.revision(head)
        if head is not None:
            raise PerfwatchError(f"{base!r} names both sides already, so leave out {head!r}")
        left, right = self.revision(dots[1] or "HEAD"), self.revision(dots[3] or "HEAD")
        if dots[2] == "..":
            return left, right
        fork_point = self.ask("merge-base", left.sha, right.sha)
        if fork_point is None:
            hint = _DEEPEN if self.is_shallow else ""
            raise PerfwatchError(f"{left.label} and {right.label} have no merge base. {hint}".strip())
        label = left.label if fork_point == left.sha else f"merge base with {left.label}"
        return Revision(self, label, fork_point), right

    def revisions(self, names: list[str]) -> list["Revision"]:
        """Commits and first-parent ranges, each range oldest first."""
        found: dict[str, Revision] = {}
        for name in names:
            if ".." not in name:
                revision = self.revision(name.removesuffix("^!"))
                found.setdefault(revision.sha, revision)
                continue
            start, tip = self.pair(name, None)
            shas = self.git("rev-list", "--first-parent", "--reverse", f"{start.sha}..{tip.sha}").split()
            if not shas:
                raise PerfwatchError(f"the range {name!r} holds no commits")
            found |= {sha: Revision(self, tip.label, sha) for sha in shas if sha not in found}
        return list(found.values())

    @property
    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"


@dataclass(frozen=True)
class Revision:
    """A commit or, if dirty, the working tree on top of it."""

    repository: Repository
    label: str
    sha: str
    dirty: bool = False

    @property
    def short(self) -> str:
        return WORKING_TREE if self.dirty else self.sha[:8]

    @cached_property
    def files(self) -> frozenset[str]:
        """Submodules are listed as one entry each. Ignored files are no part of the working tree."""
        if not self.dirty:
            return frozenset(self.repository.git("ls-tree", "-rz", "--name-only", self.sha).split("\0")) - {
                ""
            }
        listed = self.repository.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = (name.removesuffix("/") for name in listed.split("\0") if name)
        return frozenset(name for name in names if os.path.lexists(self.repository.root / name))

    @property
    def submodules(self) -> dict[str, str]:
        """The commit that each is pinned to."""
        return {name: content for name, (mode, content) in self.entries().items() if mode == "160000"}

    def entries(self) -> dict[str, tuple[str, str]]:
        """The mode and the object of each of the commit's files."""
        listed = self.repository.git("ls-tree", "-rz", self.sha).split("\0")[:-1]
        entries = (entry.partition("\t") for entry in listed)
        return {name: (details.split()[0], details.split()[2]) for details, _, name in entries}

    def read(self, name: str) -> bytes:
        if self.dirty:
            return (self.repository.root / name).read_bytes()
        return git_bytes(self.repository.root, "cat-file", "blob", f"{self.sha}:{name}")

    def paths_changed_since(self, base: "Revision") -> list[str]:
        """Between two commits. A renamed file is listed under both its names."""
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return self.repository.git("diff-tree", *options, base.sha, self.sha, "--").split("\0")[:-1]

    def commit(self) -> Commit:
        repository = self.repository
        described = repository.git("log", "-1", "--no-show-signature", "--format=%cI %s", self.sha, "--")
        time, _, subject = described.partition(" ")
        chain = repository.git("rev-list", "--first-parent", f"-{ANCESTORS_RECORDED}", self.sha, "--").split()
        # A shallow clone lists no parent of its oldest commit, though the commit itself names one.
        parent = re.match(r"tree \w+\nparent (\w+)", repository.git("cat-file", "commit", chain[-1]))
        return Commit(
            sha=self.sha,
            ancestors=[*chain[1:], *(parent.groups() if parent else ())],
            branch=self._branch(),
            time=datetime.fromisoformat(time),
            subject=storable(subject, LONGEST_NAME),
        )

    def _branch(self) -> str | None:
        """The branch that the label counts from, if this commit is on its first-parent chain."""
        start = "HEAD" if self.dirty else re.split(r"[~^]", self.label)[0]
        for name in (start, "HEAD"):
            ref = self.repository.ask(
                "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", name
            )
            branch = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", ref or "")
            since = branch and self.repository.ask(
                "rev-list", "--first-parent", branch[0], "--not", f"{self.sha}^@", "--"
            )
            if branch and self.sha in (since or "").split():
                return storable(branch[1], LONGEST_NAME)
        return None

"""Fetches what a job measures. Only this step has git's credentials, and it runs no project code."""

from contextlib import suppress
from dataclasses import replace

from perfwatch.agent.disk import tells_of_full_disk
from perfwatch.errors import PerfwatchError
from perfwatch.git import GitError
from perfwatch.model.job import Assignment
from perfwatch.tracking.clone import BRANCHES, Clone

_GITLINK = "160000 "


class MissingCommitError(PerfwatchError):
    """The remote answers, and does not have it, or a submodule of it."""


def prepare(clone: Clone, assignment: Assignment) -> Assignment:
    """Returns it without its control if that cannot be had.

    The suite's revision is left checked out, and its settings then hold as a user's checkout's would.
    """
    work = assignment.work
    needed = list(filter(None, [work.base, work.head.sha, work.suite]))
    clone.set_up(work.head.sha)
    if not clone.has(*needed):
        clone.fetch(BRANCHES)
    for sha in needed:
        if not clone.has(sha):
            _fetch_apart(clone, sha, work.ref)
    if assignment.control:
        try:
            _check_out_whole(clone, assignment.control.commit)
        except (GitError, MissingCommitError):
            assignment = assignment.model_copy(update={"control": None})
    for sha in needed:
        if work.purpose == "pull_request" and sha == work.head.sha:
            # Its .gitmodules could name any repository that these credentials can read.
            _fetch_pinned_submodules(clone, sha)
            _check_out(clone, sha)
        else:
            _check_out_whole(clone, sha)
    return assignment


def _fetch_apart(clone: Clone, sha: str, ref: str | None) -> None:
    """Always to one ref, so that git forgets earlier ones in time."""
    for source in filter(None, [ref, sha]):
        try:
            clone.fetch(f"+{source}:refs/perfwatch/fetched")
        except GitError as error:
            if tells_of_full_disk(str(error)):
                raise
        if clone.has(sha):
            return
    clone.tips()  # raises if it is the connection that fails
    raise MissingCommitError(f"the repository has no commit {sha}")


def _check_out(clone: Clone, sha: str) -> None:
    clone.git("checkout", "--quiet", "--force", "--detach", sha, "--")


def _check_out_whole(clone: Clone, sha: str) -> None:
    _check_out(clone, sha)
    if not (clone.folder / ".gitmodules").is_file():
        return
    is_local = clone.url.startswith(("/", "file:"))
    submodule = (*(("-c", "protocol.file.allow=always") if is_local else ()), "submodule", "--quiet")
    try:
        clone.git(*submodule, "sync", "--recursive")
        clone.git(*submodule, "update", "--init", "--recursive", "--force")
    except GitError as error:
        clone.tips()  # raises if it is the connection that fails
        raise MissingCommitError(f"a submodule of {sha[:8]} cannot be fetched: {error}") from None


def _fetch_pinned_submodules(clone: Clone, sha: str) -> None:
    """From where the base, which is checked out, has them."""
    for entry in clone.git("ls-tree", "-rz", sha).split("\0"):
        details, _, name = entry.partition("\t")
        if not details.startswith(_GITLINK):
            continue
        nested, pinned = replace(clone, folder=(clone.folder / name).resolve()), details.split()[2]
        is_ours = nested.folder.is_relative_to(clone.folder) and (nested.folder / ".git").is_file()
        if is_ours and not nested.has(pinned):
            with suppress(GitError):  # measuring then says which commit is missing
                nested.git("fetch", "--quiet", "origin", pinned)

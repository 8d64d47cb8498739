"""Throwaway git repositories, for the demo and the doctor."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.git import git
from perfwatch.measure.repository import Repository, Revision
from perfwatch.model.run import Commit

# The user's own configuration may sign commits or run hooks.
_ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "perfwatch" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "perfwatch@localhost" for who in ("AUTHOR", "COMMITTER")},
}


def template(name: str) -> str:
    return (files("perfwatch.tracking.first_steps") / "templates" / f"{name}.template").read_text()


def create_repository(folder: Path) -> Repository:
    if folder.exists() and any(folder.iterdir()):
        raise PerfwatchError(f"{folder} is not empty")
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main", variables=_ISOLATED)
    return Repository(folder.resolve())


def write_files(root: Path, contents: Mapping[str, str]) -> None:
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def commit(
    repository: Repository, subject: str, contents: Mapping[str, str], like: Commit | None = None
) -> Revision:
    """If an earlier repository had the very same commit as `like`, it keeps that one's date and id."""
    write_files(repository.root, contents)
    git(repository.root, "add", "--force", "--", *contents, variables=_ISOLATED)
    sha = _commit_at(like.time if like and like.time else datetime.now(UTC), repository, subject)
    if like and sha != like.sha:
        sha = _commit_at(datetime.now(UTC), repository, subject, "--amend")
    return repository.revision(sha)


def _commit_at(time: datetime, repository: Repository, subject: str, *flags: str) -> str:
    date = f"@{int(time.timestamp())} +0000"
    variables = _ISOLATED | {"GIT_COMMITTER_DATE": date}
    git(
        repository.root,
        "commit",
        "--quiet",
        "--message",
        subject,
        "--date",
        date,
        *flags,
        variables=variables,
    )
    return repository.git("rev-parse", "HEAD")

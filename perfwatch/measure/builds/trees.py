"""Writes a revision's files into a folder of their own."""

import hashlib
import os
import shutil
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.git import GitError, git
from perfwatch.measure.repository import Repository, Revision


def content_id(revision: Revision) -> str:
    """Differs whenever any file does. Content, not times: an edit can keep a file's size and date."""
    if not revision.dirty:
        return revision.sha
    digest = hashlib.sha256(revision.sha.encode())
    for name in sorted(revision.files):
        path = revision.repository.root / name
        if path.is_symlink():
            content = os.fsencode(path.readlink())
        elif path.is_file():
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest() + bytes([os.access(path, os.X_OK)])
        else:
            nested = nested_repository(path)
            content = content_id(nested.working_tree()).encode() if nested else b""
        digest.update(os.fsencode(name) + b"\0" + content + b"\0")
    return digest.hexdigest()


def checked_out_submodules(revision: Revision) -> list[str]:
    """The others stay empty in the revision's tree."""
    names = revision.files if ".gitmodules" in revision.files else ()
    return sorted(name for name in names if os.path.lexists(revision.repository.root / name / ".git"))


def write_tree(revision: Revision, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _borrow_history(revision, folder)
    if revision.dirty:
        _copy_working_tree(revision, folder)
    else:
        _check_out(revision, folder)


def _borrow_history(revision: Revision, folder: Path) -> None:
    """Gives the folder a .git that reads the user's objects, for builds that run `git describe`."""
    source = revision.repository
    common = source.common_folder
    object_format = source.git("rev-parse", "--show-object-format")
    git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
    (folder / ".git/objects/info").mkdir(exist_ok=True)
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    if (common / "shallow").exists():
        shutil.copy(common / "shallow", folder / ".git/shallow")
    tags = source.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (folder / ".git/packed-refs").write_bytes(os.fsencode(tags + "\n" if tags else ""))
    git(folder, "update-ref", "--no-deref", "HEAD", revision.sha)


def _check_out(revision: Revision, folder: Path) -> None:
    # In the user's repository, so that its filters (LFS) and lazy fetching apply, but with our own index.
    source = revision.repository
    switched_off = ("core.sparseCheckout", "core.splitIndex", "core.fsmonitor", "submodule.recurse")
    options = [word for setting in switched_off for word in ("-c", f"{setting}=false")]
    git(
        source.root,
        *options,
        *("-c", f"core.hooksPath={os.devnull}", f"--work-tree={folder}"),
        *("read-tree", "--reset", "-u", revision.sha),
        variables={"GIT_INDEX_FILE": str(folder / ".git/index")},
    )
    for name, pinned in revision.submodules.items():
        _check_out_submodule(source.root / name, pinned, folder / name)


def _check_out_submodule(source: Path, sha: str, folder: Path) -> None:
    nested = nested_repository(source)
    if nested is None:
        return  # not initialised by the user either, so it stays empty
    try:
        nested.git("cat-file", "-e", sha)
    except GitError:
        raise PerfwatchError(
            f"the submodule {source} lacks commit {sha[:8]}; run `git fetch` in it"
        ) from None
    write_tree(Revision(nested, sha, sha), folder)


def _copy_working_tree(revision: Revision, folder: Path) -> None:
    git(folder, "read-tree", revision.sha)
    for name in revision.files:
        source, target = revision.repository.root / name, folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() or source.is_file():
            shutil.copy(source, target, follow_symlinks=False)
        elif nested := nested_repository(source):
            write_tree(nested.working_tree(), target)


def nested_repository(path: Path) -> Repository | None:
    nested = Repository(path)
    return nested if (path / ".git").exists() and nested.ask("rev-parse", "--verify", "HEAD") else None

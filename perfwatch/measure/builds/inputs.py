"""The files that a build declares as its inputs.

Such a build runs in a tree that holds nothing else. So neither its products, nor any path that is baked into
them, can lead to a file that differs between two commits which share it.
"""

import hashlib
import os
import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

from perfwatch.measure.builds.trees import content_id, nested_repository
from perfwatch.measure.globs import glob_matches
from perfwatch.measure.repository import Repository, Revision

# They decide what the other files hold once they are checked out.
ALWAYS_INPUTS = (".gitattributes", ".gitmodules")
SUBMODULE, LINK, PROGRAM, FILE = "160000", "120000", "100755", "100644"

Entries = dict[str, tuple[str, str]]  # each file's mode and content, as git names them


def is_input(name: str, patterns: Sequence[str]) -> bool:
    """The last pattern to match decides, and one that starts with "!" leaves the file out."""
    if posixpath.basename(name) in ALWAYS_INPUTS:
        return True
    matching = (pattern for pattern in reversed(patterns) if glob_matches(pattern.removeprefix("!"), name))
    return not next(matching, "!").startswith("!")


def inputs_of(revision: Revision, patterns: Sequence[str]) -> Entries:
    """The same for a working tree as for its commit, as long as no input is edited."""
    committed = revision.entries()
    if not revision.dirty:
        return {
            name: each for name, each in committed.items() if each[0] == SUBMODULE or is_input(name, patterns)
        }
    root = revision.repository.root
    algorithm = revision.repository.git("rev-parse", "--show-object-format")
    found: Entries = {}
    for name in revision.files:
        path = root / name
        if path.is_dir() and not path.is_symlink():
            if nested := nested_repository(path):
                found[name] = _submodule(nested)
            elif name in committed:
                found[name] = committed[name]
        elif is_input(name, patterns):
            found[name] = _file(path, algorithm)
    return found


def _submodule(nested: Repository) -> tuple[str, str]:
    return SUBMODULE, content_id(nested.working_tree())


def _file(path: Path, algorithm: str) -> tuple[str, str]:
    if path.is_symlink():
        mode, content = LINK, os.fsencode(path.readlink())
    else:
        mode, content = PROGRAM if path.stat().st_mode & 0o100 else FILE, path.read_bytes()
    return mode, hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()


def leave_only(inputs: Entries, revision: Revision, tree: Path) -> None:
    """Every folder stays, since builds write into packages such as engine/ without making them."""
    for name in revision.files - inputs.keys():
        if (tree / name).is_symlink() or (tree / name).is_file():
            (tree / name).unlink()


def drop_empty_folders(revision: Revision, tree: Path, search_path: Collection[str]) -> None:
    """Through an editable install, each would be a package that a later commit may not have.

    Those on the interpreter's `search_path` stay, since they tell where each commit's own code is.
    """
    folders = {folder for name in revision.files for folder in Path(name).parents[:-1]}
    for folder in (tree / each for each in sorted(folders, reverse=True)):
        is_empty = folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir())
        if is_empty and str(folder) not in search_path:
            folder.rmdir()

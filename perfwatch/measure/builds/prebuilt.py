"""What wheels and images have in common: they are named by a commit, and stand in for its sources."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.measure.repository import Revision

# Not a shell's ${NAME}, nor a Go template's {{name}}.
PLACEHOLDER = re.compile(r"(?<![${])\{([a-z_]+)(?::(\d+))?\}")


class MissingArtifactError(PerfwatchError):
    """Not a BuildError: the commit is not broken, and its wheel or image may yet appear."""


def placeholders_in(template: str) -> set[str]:
    return {found[1] for found in PLACEHOLDER.finditer(template)}


def filled_in(template: str, revision: Revision, others: Mapping[str, str] | None = None) -> str:
    """`{sha:7}` is the first seven digits."""
    if revision.dirty and "sha" in placeholders_in(template):
        raise PerfwatchError(
            "the working tree has uncommitted changes, which no prebuilt wheel or image holds. "
            "Name a commit, as in `compare main HEAD`"
        )
    values = {"sha": revision.sha, **(others or {})}
    return PLACEHOLDER.sub(lambda found: values[found[1]][: int(found[2]) if found[2] else None], template)


def modules_in(folder: Path) -> set[str]:
    """The names that might be imported from it."""
    names = (entry.name if entry.is_dir() else entry.name.removesuffix(".py") for entry in folder.iterdir())
    return set(filter(str.isidentifier, names))


def remove_sources(
    modules: Collection[str], roots: Iterable[Path], revision: Revision, tree: Path, suite: str | None
) -> None:
    """Commands run in the tree, where `python -m engine` would find these before what is installed."""
    replaced = {root / name for root in roots for module in modules for name in (module, f"{module}.py")}
    for name in revision.files:
        file = tree / name
        is_suite = suite is not None and name.startswith(f"{suite}/")
        if not is_suite and not replaced.isdisjoint((file, *file.parents)) and file.is_file():
            file.unlink()

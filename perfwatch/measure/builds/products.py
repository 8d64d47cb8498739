"""Gives a commit's own tree the products of a build that several commits share."""

import importlib.metadata
import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlparse

from perfwatch.measure.builds.build import BuildError

NOT_PRODUCTS = (".git", "__pycache__")
SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def add_products(built: Path, tree: Path, inputs: Collection[str]) -> None:
    """Copies, not hard links: what one side writes into a product must not reach the other."""
    for name in inputs:  # the build may have edited or deleted it
        if (tree / name).is_dir() and not (tree / name).is_symlink():
            shutil.rmtree(tree / name)
        else:
            (tree / name).unlink(missing_ok=True)
    _copy_folder(built, tree, built, tree)


def _copy_folder(source: Path, target: Path, built: Path, tree: Path) -> None:
    for entry in source.iterdir():
        copy = target / entry.name
        if entry.name in NOT_PRODUCTS and (source == built or entry.name != ".git"):
            continue
        is_folder = entry.is_dir() and not entry.is_symlink()
        is_environment = is_folder and any((entry / sign).exists() for sign in SIGNS_OF_AN_ENVIRONMENT)
        merges = is_folder and not is_environment and copy.is_dir() and not copy.is_symlink()
        if os.path.lexists(copy) and not merges:
            raise BuildError(
                f"the build wrote {copy.relative_to(tree)}, which this commit has too. "
                "Add it to build_inputs, so that the build starts from the commit's own"
            )
        if is_environment:  # it cannot be moved, and may hold gigabytes
            copy.symlink_to(entry)
        elif is_folder:
            copy.mkdir(exist_ok=True)
            _copy_folder(entry, copy, built, tree)
        elif entry.is_symlink():
            aim = entry.readlink()
            copy.symlink_to(tree / aim.relative_to(built) if aim.is_relative_to(built) else aim)
        elif entry.is_file():  # not a socket that a compiler's daemon left
            shutil.copy2(entry, copy)


def add_installed(built: Path, search_path: Sequence[str], roots: Sequence[Path]) -> None:
    """`pip install .` leaves its extensions in site-packages, where the tree's package would hide them."""
    for name, file in _installed_from(built, search_path):
        root = next((root for root in roots if (root / name.parts[0]).is_dir()), None)
        if root and file.is_file() and not os.path.lexists(root / name):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, root / name)


def installed_packages(built: Path, search_path: Sequence[str]) -> set[str]:
    return {name.parts[0] for name, _ in _installed_from(built, search_path)}


def _installed_from(built: Path, search_path: Sequence[str]) -> Iterator[tuple[Path, Path]]:
    """Not what came from an index under the same name: that would bring back files that a commit deleted."""
    folders = [folder for folder in search_path if Path(folder).is_relative_to(built)]
    for distribution in importlib.metadata.distributions(path=folders):
        source = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
        if Path(unquote(urlparse(source).path)).is_relative_to(built):
            for file in distribution.files or ():
                if (
                    len(file.parts) > 1
                    and not file.is_absolute()
                    and not {"..", "__pycache__"} & set(file.parts)
                ):
                    yield Path(file), Path(file.locate())

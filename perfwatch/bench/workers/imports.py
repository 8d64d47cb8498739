"""Makes a worker import its own side's code, and proves afterwards that it did."""

from __future__ import annotations

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import BuiltinImporter, FrozenImporter, ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_OURS = ("perfwatch", "asv_runner", "pympler", "__main__")


class WrongTreeError(Exception):
    """Code was imported from somewhere that holds another version of the project."""


@dataclass(frozen=True)
class Layout:
    tree: Path
    package: str  # the name that the suite is imported under
    suite: Path  # a copy of the suite inside this side's tree
    roots: list[Path]  # where the project's code is imported from
    installed: bool  # the tree has its own interpreter, whose installed build comes before the sources
    foreign: list[Path]  # the user's checkout, and the other side's
    off_path: dict[str, str]  # packages that the tree has outside its roots, and their folders
    is_in_image: bool = False  # the measured code is an image's, and the tree brings only the suite
    programs: str | None = None  # a wheel's scripts
    built: str | None = None  # the tree of a build that this side shares with other commits

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> Layout:
        return cls(
            tree=Path(message["tree"]),
            package=message["package"],
            suite=Path(message["suite"]),
            roots=[Path(root) for root in message["roots"]],
            installed=message["installed"],
            foreign=[Path(folder) for folder in message["foreign"]],
            off_path=message["off_path"],
            is_in_image=message["is_in_image"],
            programs=message["programs"],
            built=message["built"],
        )

    def portable(self, text: str) -> str:
        """Without the paths that differ from side to side."""
        text = text.replace(f"{self.built}/", "") if self.built else text
        return text.replace(self.suite.name, self.package).replace(f"{self.tree}/", "")

    def is_foreign(self, location: str) -> bool:
        path = Path(os.path.realpath(location))
        # A virtual environment often lives inside the checkout.
        if path.is_relative_to(self.tree) or {"site-packages", "dist-packages"} & set(path.parts):
            return False
        if path.is_relative_to(os.path.realpath(sysconfig.get_path("stdlib"))):
            return False
        return any(path.is_relative_to(folder) for folder in self.foreign)


class _TreeFirst:
    """Goes ahead of an editable install's finder, and of whatever a suite puts on sys.path."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._roots = [] if layout.installed else [str(root) for root in layout.roots]
        self._owned: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name == self._layout.package:
            self._owned.add(name)
            return self._suite_spec()
        if path is not None:
            return PathFinder.find_spec(name, path) if name.partition(".")[0] in self._owned else None
        spec = PathFinder.find_spec(name, self._roots)
        if spec is None or spec.loader is None:  # a bare folder is not evidence of a package
            return None
        self._owned.add(name)
        return spec

    def _suite_spec(self) -> ModuleSpec | None:
        name, folder = self._layout.package, self._layout.suite
        return importlib.util.spec_from_file_location(
            name, folder / "__init__.py", submodule_search_locations=[str(folder)]
        )


def enter(layout: Layout) -> None:
    roots = [str(root) for root in layout.roots]
    kept = [entry for entry in sys.path if entry and not layout.is_foreign(entry)]
    sys.path[:] = [*kept, *roots] if layout.installed else [*roots, *kept]
    sys.path_importer_cache.clear()
    first: list[Any] = [BuiltinImporter, FrozenImporter, _TreeFirst(layout)]
    sys.meta_path[:] = [*first, *(finder for finder in sys.meta_path if finder not in first)]

    # For timeraw benchmarks, and any other interpreter that a benchmark starts.
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join(inherited if layout.installed else [*roots, *inherited])
    if layout.programs:
        os.environ["PATH"] = os.pathsep.join([layout.programs, os.environ.get("PATH", os.defpath)])


class Auditor:
    """Looks at where each newly imported module came from."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._cleared = set(sys.modules)  # the fork server's, which holds no project code
        self._cleared_folders: set[str] = set()
        self.saw_project_code = layout.is_in_image

    def audit(self) -> None:
        layout = self._layout
        for name in sorted(set(sys.modules) - self._cleared):
            # vars(), because asking a lazy module for an attribute can import more.
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and Path(file).is_absolute() and name.partition(".")[0] not in _OURS:
                self._audit_file(name, Path(file), layout)
            self._cleared.add(name)

    def _audit_file(self, name: str, file: Path, layout: Layout) -> None:
        if name in layout.off_path and not file.is_relative_to(layout.tree):
            raise WrongTreeError(
                f"{name} was imported from {file}, which is not this side's tree. To measure the tree's "
                f'own, set paths = ["{layout.off_path[name]}"]; to measure that one, set paths = ["."]'
            )
        if str(file.parent) in self._cleared_folders:
            return
        if layout.is_foreign(str(file)):
            raise WrongTreeError(
                f"{name} was imported from {file}, which is not this side's tree. "
                "If the tree has it, add its folder to `paths` in the settings"
            )
        if file.is_relative_to(layout.tree) and not file.is_relative_to(layout.suite):
            self.saw_project_code = True
        self._cleared_folders.add(str(file.parent))

"""How a revision is built: in which interpreter, with which variables, and what the result depends on."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.build import BuildError, build, variables_that_matter
from perfwatch.measure.builds.cache import cached_folder, key_of
from perfwatch.measure.builds.inputs import Entries, drop_empty_folders, inputs_of, leave_only
from perfwatch.measure.builds.interpreter import (
    Interpreter,
    InterpreterError,
    default_python,
    first_on_path,
    inherited_variables,
    without_checkout,
)
from perfwatch.measure.builds.prebuilt import MissingArtifactError, placeholders_in
from perfwatch.measure.builds.trees import checked_out_submodules, write_tree
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.progress import Progress, Step
from perfwatch.measure.repository import Revision
from perfwatch.measure.workers.wrappers import Wrapper

WRAPPED_PYTHON = "python3"
CHANGED_MEANWHILE = "the working tree changed while it was being copied; try again"


@dataclass(frozen=True)
class SharedBuild:
    tree: Path
    inputs: Entries
    identity: str  # new whenever it is built, also from the same inputs


class Recipe:
    def __init__(
        self,
        revision: Revision,
        config: ProjectConfig,
        wrapper: Wrapper | None,
        probed: Interpreter | None,
        progress: Progress,
    ) -> None:
        self._revision, self._config, self._wrapper, self._progress = revision, config, wrapper, progress
        self._inherited = inherited_variables()
        usual = WRAPPED_PYTHON if wrapper else default_python()
        python = str(Path(config.python).expanduser()) if config.python else usual
        is_relative = "/" in (config.python or "") and not Path(python).is_absolute()
        self._built_python = python if is_relative and config.build else None
        if is_relative:
            python = usual if self._built_python else str(revision.repository.root / python)
        self.outer = probed if probed and probed.path == python and not wrapper else self._probe(python)

    @property
    def inputs(self) -> list[object]:
        """All but the files."""
        config, outer, revision = self._config, self.outer, self._revision
        inputs: list[object] = [str(revision.repository.root), config.build, config.python, config.env]
        inputs += [outer.path, outer.version, outer.packages, checked_out_submodules(revision)]
        if config.build:
            inputs += [outer.last_install, variables_that_matter(config.build, self._inherited)]
        return inputs + (list(self._wrapper.words) if self._wrapper else [])

    def variables(self, tree: Path, own: Mapping[str, str] | None = None) -> dict[str, str]:
        """For a side's processes. `own` are those that only this side has."""
        declared = self._declared(tree) | dict(own or {})
        inherited = without_checkout(self._inherited, self._revision.repository.root)
        return inherited | declared | (self._wrapper.as_variable(declared) if self._wrapper else {})

    def interpreter(self, built: Path) -> Interpreter:
        return self._probe(str(built / self._built_python)) if self._built_python else self.outer

    def build(self, folder: Path) -> None:
        """Runs the command in folder/tree, on this machine also where the side has a wrapper."""
        config, tree = self._config, folder / "tree"
        assert config.build
        variables = without_checkout(self._inherited, self._revision.repository.root)
        if not self._wrapper:  # an extension must be compiled against the torch that will load it
            variables["PATH"] = first_on_path(Path(self.outer.path), variables["PATH"])
        log = folder / "build.log"
        self._progress(Step(f"Building {self._revision.short}; its log is {log}"))
        build(config.build, tree, variables | self._declared(tree), log, config.build_timeout)
        if self._probe(self.outer.path) != self.outer:
            raise PerfwatchError(
                f"the build installed into {self.outer.path}, which both sides share. Have it create a "
                'virtual environment in the tree, and set python = ".venv/bin/python"'
            )
        if self._built_python and not (tree / self._built_python).exists():
            raise BuildError(f"the build did not create the interpreter {self._built_python}")

    @contextmanager
    def shared_build(self, cache: Path) -> Iterator[SharedBuild]:
        """It is held for as long as the side is, since rpaths and virtual environments lead back into it."""
        revision, patterns = self._revision, self._config.build_inputs or []
        inputs = inputs_of(revision, patterns)

        def fill(folder: Path) -> None:
            write_tree(revision, folder / "tree")
            if inputs_of(revision, patterns) != inputs:
                raise PerfwatchError(CHANGED_MEANWHILE)
            leave_only(inputs, revision, folder / "tree")
            try:
                self.build(folder)
            except BuildError as error:
                raise BuildError(f"{error}\nIt saw only the files that build_inputs matches.") from None
            drop_empty_folders(revision, folder / "tree", self.interpreter(folder / "tree").import_roots)
            (folder / "identity").write_text(uuid.uuid4().hex)

        with cached_folder(cache, key_of(inputs, self.inputs), fill, "builds", self.say_waiting) as folder:
            yield SharedBuild(folder / "tree", inputs, (folder / "identity").read_text())

    def say_waiting(self) -> None:
        self._progress(Step(f"Waiting for another perfwatch to build what {self._revision.short} needs"))

    def _declared(self, tree: Path) -> dict[str, str]:
        return {name: value.replace("{tree}", str(tree)) for name, value in self._config.env.items()}

    def _probe(self, python: str) -> Interpreter:
        if self._wrapper is None:
            return Interpreter.probe(python, self._inherited)
        try:  # the first use of an image pulls it
            return Interpreter.probe(
                python, self._inherited | self._wrapper.as_variable(), self._config.build_timeout
            )
        except InterpreterError as error:
            if "sha" not in placeholders_in(self._config.wrapper or "") or error.has_started:
                raise
            raise MissingArtifactError(f"{self._revision.short} may have no image: {error}") from None

"""A side: a revision, checked out and built, with its interpreter and variables."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.cache import cached_folder, key_of
from perfwatch.measure.builds.interpreter import Interpreter
from perfwatch.measure.builds.prebuilt import modules_in, remove_sources
from perfwatch.measure.builds.products import add_installed, add_products, installed_packages
from perfwatch.measure.builds.recipe import CHANGED_MEANWHILE, Recipe, SharedBuild
from perfwatch.measure.builds.trees import content_id, write_tree
from perfwatch.measure.builds.variants import Variant
from perfwatch.measure.builds.wheels import WHEEL_FOLDER, WHEEL_SCRIPTS, Wheel
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.progress import Progress, silent
from perfwatch.measure.repository import Revision
from perfwatch.measure.workers.wrappers import open_wrapper
from perfwatch.model.run import Role

SLOW_IMPORTS = ("torch", "triton")
NOT_THE_PROJECT = re.compile(r"party|vendor|extern|deps|test|bench|suite|example|doc|stub|tool|script")
COMPILE_CACHES = {
    "TRITON_CACHE_DIR": "triton",
    # Inductor stores its autotuner's picks. In one cache, a lucky pick would pass for the side's speed.
    "TORCHINDUCTOR_CACHE_DIR": "inductor-{slot}",
    "TORCH_EXTENSIONS_DIR": "extensions",
    "CUDA_CACHE_PATH": "cuda",
    "CUPY_CACHE_DIR": "cupy",
    "NUMBA_CACHE_DIR": "numba",
    "VLLM_CACHE_ROOT": "vllm",
}


@dataclass(frozen=True)
class Checkout:
    revision: Revision
    config: ProjectConfig
    folder: Path
    interpreter: Interpreter
    variables: dict[str, str]
    shared_build: SharedBuild | None = None
    variant: Variant = field(default_factory=Variant)

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def suite_folder(self) -> str | None:
        return self.config.suite_folder(self.revision)

    @property
    def is_installed(self) -> bool:
        """Its interpreter holds this very commit, and no other. A shared build's does not."""
        return self.config.is_in_image or Path(self.interpreter.path).is_relative_to(self.tree)

    @cached_property
    def import_roots(self) -> list[Path]:
        """The settings' folders, and this tree's version of those that an editable install points at."""
        folders = [*([WHEEL_FOLDER] if self.config.wheel else []), *(self.config.paths or (".", "src"))]
        if (self.tree / "suites/benchmarks").is_dir() or (self.tree / "suites/reference").is_dir():
            folders.append("suites")
        projects = [self.revision.repository.root, *map(Path, self.interpreter.editable_projects)]
        if self.shared_build:
            projects.append(self.shared_build.tree)
            # `pip install .` saw only the inputs, so the rest of such a package is in the tree alone.
            installed = installed_packages(self.shared_build.tree, self.interpreter.import_roots)
            folders += [folder for name, folder in self.packages_off_path.items() if name in installed]
        for root in (Path(entry).resolve() for entry in self.interpreter.import_roots if entry):
            if self.shared_build and "site-packages" in root.parts:
                continue
            folders += [
                str(root.relative_to(project)) for project in projects if root.is_relative_to(project)
            ]
        return [root for root in dict.fromkeys(self.tree / folder for folder in folders) if root.is_dir()]

    @cached_property
    def packages_off_path(self) -> dict[str, str]:
        """Such as python/engine/. An installed copy of one would be measured on both sides."""
        if self.config.paths is not None or self.is_installed:
            return {}
        files = self.revision.files
        found = filter(None, (re.fullmatch(r"([^/]+(?:/[^/]+)?)/(\w+)/__init__\.py", name) for name in files))
        return {
            package[2]: package[1]
            for package in found
            if f"{package[1]}/__init__.py" not in files and not NOT_THE_PROJECT.search(package[1])
        }

    @cached_property
    def preload(self) -> tuple[str, ...]:
        """The slow imports that the tree's code makes. Never a package that the tree itself provides."""
        names = self.config.preload
        if names is None:
            names = [
                name for name in SLOW_IMPORTS if name in self.interpreter.packages and self._imports(name)
            ]
        provided = {entry.stem for root in self.import_roots for entry in root.iterdir()}
        return tuple(name for name in names if name.partition(".")[0] not in provided)

    def _imports(self, package: str) -> bool:
        statement = re.compile(rb"^[ \t]*(?:import|from) %b\b" % package.encode(), re.MULTILINE)
        sources = (self.tree / name for name in self.revision.files if name.endswith(".py"))
        return any(source.is_file() and statement.search(source.read_bytes()) for source in sources)


@dataclass(frozen=True)
class Side:
    role: Role
    checkout: Checkout
    package: str
    suite: Path
    foreign: tuple[Path, ...]

    @property
    def layout(self) -> dict[str, Any]:
        """The fields of bench.imports.Layout."""
        checkout = self.checkout
        return {
            "tree": str(checkout.tree),
            "package": self.package,
            "suite": str(self.suite),
            "roots": [str(root) for root in checkout.import_roots],
            "installed": checkout.is_installed,
            "foreign": [str(folder) for folder in self.foreign],
            "off_path": checkout.packages_off_path,
            "is_in_image": checkout.config.is_in_image,
            "programs": str(checkout.tree / WHEEL_FOLDER / WHEEL_SCRIPTS) if checkout.config.wheel else None,
            "built": str(checkout.shared_build.tree) if checkout.shared_build else None,
        }

    def has_suite_of(self, other: "Side | None") -> bool:
        return other is not None and _sources(self.suite) == _sources(other.suite)

    @property
    def compiled(self) -> Path:
        """What was compiled under one set of variables or arguments is not reused under another."""
        variant = self.checkout.variant
        suffix = f"-{key_of(variant.env, variant.arguments)[:8]}" if variant.env or variant.arguments else ""
        return self.checkout.folder / f"compiled-{self.role}{suffix}"

    def compile_caches(self, slot: int) -> dict[str, str]:
        return {key: str(self.compiled / name.format(slot=slot)) for key, name in COMPILE_CACHES.items()}

    def has_compiled_since(self, moment: float) -> bool:
        with suppress(FileNotFoundError):  # only a compiler at work makes a file vanish
            return any(file.stat().st_mtime > moment for file in self.compiled.rglob("*"))
        return True

    def drop_stale_locks(self) -> None:
        """A build of a torch extension that was killed leaves one, which the next waits on for ever."""
        for lock in self.compiled.glob("extensions/**/lock"):
            lock.unlink(missing_ok=True)


def _sources(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.py") if file.is_file()}


@contextmanager
def check_out(
    revision: Revision,
    config: ProjectConfig,
    cache: Path,
    probed: Interpreter | None = None,
    *,
    variant: Variant | None = None,
    progress: Progress = silent,
) -> Iterator[Checkout]:
    """Raises BuildError if the commit does not build, and MissingArtifactError if it has no wheel or image.

    `probed` spares probing that interpreter again.
    """
    cache = cache.resolve()
    if cache.is_relative_to(revision.repository.root):
        raise PerfwatchError(
            f"the cache, {cache}, lies inside the repository; set PERFWATCH_CACHE_DIR elsewhere"
        )
    with ExitStack() as held:
        wheel = Wheel.of(revision, config.wheel) if config.wheel else None
        wrapper = (
            held.enter_context(open_wrapper(config.wrapper, revision, cache)) if config.wrapper else None
        )
        recipe = Recipe(revision, config, wrapper, probed, progress)
        content = content_id(revision)
        is_shared = config.build and config.build_inputs is not None
        shared = held.enter_context(recipe.shared_build(cache)) if is_shared else None
        interpreter = recipe.interpreter(shared.tree) if shared else recipe.outer

        def fill(folder: Path) -> None:
            write_tree(revision, folder / "tree")
            if content_id(revision) != content:
                raise PerfwatchError(CHANGED_MEANWHILE)
            if config.build and not shared:
                recipe.build(folder)
            else:
                variables = recipe.variables(folder / "tree")
                _add_prebuilt(Checkout(revision, config, folder, interpreter, variables, shared), wheel)

        inputs = [content, *recipe.inputs]
        if shared or wheel or config.is_in_image:
            inputs += [
                config.paths,
                config.benchmark_dir,
                shared and shared.identity,
                wheel and wheel.identity,
            ]
        folder = held.enter_context(cached_folder(cache, key_of(inputs), fill, on_wait=recipe.say_waiting))
        if not shared:
            interpreter = recipe.interpreter(folder / "tree")
        variant = variant or Variant()
        own = {name: value.replace("{tree}", str(folder / "tree")) for name, value in variant.env.items()}
        variables = recipe.variables(folder / "tree", own | variant.for_workers)
        if not wrapper:
            variables["PATH"] = f"{Path(interpreter.path).parent}:{variables['PATH']}"
        if "PYTHONPATH" in own:  # which may bring another version of a package
            interpreter = replace(
                interpreter, packages=Interpreter.probe(interpreter.path, variables).packages
            )
        if wheel:
            interpreter = replace(interpreter, packages=interpreter.packages | wheel.package)
        yield Checkout(revision, config, folder, interpreter, variables, shared, variant)


def _add_prebuilt(checkout: Checkout, wheel: Wheel | None) -> None:
    """Brings what was built elsewhere into the commit's fresh tree."""
    tree, interpreter, config = checkout.tree, checkout.interpreter, checkout.config
    if shared := checkout.shared_build:
        add_products(shared.tree, tree, shared.inputs)
        add_installed(shared.tree, interpreter.import_roots, checkout.import_roots)
    elif wheel or config.is_in_image:
        roots = list(dict.fromkeys([tree, *checkout.import_roots]))
        if wheel:
            wheel.install(tree, interpreter, checkout.variables, config.build_timeout)
            provided = modules_in(tree / WHEEL_FOLDER) - {WHEEL_SCRIPTS}
        else:
            provided = interpreter.having(
                {name for root in roots for name in modules_in(root)}, checkout.variables
            )
        remove_sources(provided, roots, checkout.revision, tree, checkout.suite_folder)


def check_out_suite(
    revision: Revision, config: ProjectConfig, at_hand: Iterable[Checkout], cache: Path
) -> AbstractContextManager[Checkout]:
    """Only its committed files are taken, so it needs no build."""
    for checkout in at_hand:
        if (checkout.revision.sha, checkout.revision.dirty) == (revision.sha, revision.dirty):
            return nullcontext(checkout)
    return check_out(revision, config.only({"benchmark_dir"}), cache)


@contextmanager
def with_suite(role: Role, checkout: Checkout, source: Checkout, everyone: list[Checkout]) -> Iterator[Side]:
    """Puts `source`'s suite where the checkout's own is, so that `__file__/..` leads to this side's code."""
    folder = source.suite_folder
    assert folder is not None
    own = checkout.tree / folder
    own.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".suite-", dir=own.parent, ignore_cleanup_errors=True) as name:
        suite = Path(name)

        def committed(parent: str, entries: list[str]) -> list[str]:
            paths = (Path(parent, entry) for entry in entries)
            tracked = (p for p in paths if p.relative_to(checkout.tree).as_posix() in checkout.revision.files)
            return ["__pycache__", *(path.name for path in tracked if path.is_symlink() or path.is_file())]

        if own.is_dir():  # what the build left there is this side's own
            shutil.copytree(own, suite, symlinks=True, ignore=committed, dirs_exist_ok=True)
        for file in source.revision.files:
            original = source.tree / file
            if file.startswith(f"{folder}/") and (original.is_symlink() or original.is_file()):
                copy = suite / file.removeprefix(f"{folder}/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.unlink(missing_ok=True)
                shutil.copy(original, copy, follow_symlinks=False)
        if not (suite / "__init__.py").exists():
            (suite / "__init__.py").touch()
        foreign = (checkout.revision.repository.root, *(other.tree for other in everyone))
        yield Side(role, checkout, own.name.replace(".", "_"), suite, foreign)

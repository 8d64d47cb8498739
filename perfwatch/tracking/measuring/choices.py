"""Whose settings apply: the command line's, the checkout's, or a measured commit's."""

from dataclasses import dataclass, field

from perfwatch.analysis.verdicts import Limits
from perfwatch.caching import cached_property
from perfwatch.errors import PerfwatchError
from perfwatch.measure.cases import Case
from perfwatch.measure.config import ProjectConfig, config_of_folder, config_of_revision
from perfwatch.measure.repository import Repository, Revision

# These describe a commit's tree, so each commit brings its own.
BUILD_KEYS = {"build", "build_inputs", "build_timeout", "wheel", "wrapper"}
TREE_KEYS = {"benchmark_dir", "paths", "python", "env", "preload", *BUILD_KEYS}
LIMIT_KEYS = {"threshold", "tolerance", "cases"}
TERMS_KEYS = {"budget", "gpu_hour_price"}


@dataclass
class Choices:
    repository: Repository
    flags: ProjectConfig
    notes: list[str] = field(default_factory=list)
    fallback: ProjectConfig = field(default_factory=ProjectConfig)  # limits, where nothing else sets them
    is_users_checkout: bool = True  # an agent's holds whatever a pull request put there

    def __post_init__(self) -> None:
        self._on_disk = config_of_folder(self.repository.root)

    @cached_property
    def project(self) -> str:
        return self.flags.project or self._on_disk.project or self.repository.project_name

    def for_revision(self, revision: Revision) -> ProjectConfig:
        own = self.committed(revision)
        if self._on_disk.env and "env" not in own.model_fields_set:
            self.notes.append(f"{revision.short} has no [env] of its own, so it ran with your checkout's.")
        config = own.only(TREE_KEYS).over(self._on_disk.over(own))
        if own.build and own.build != self._on_disk.build:  # the checkout's are another command's inputs
            config = config.model_copy(update={"build_inputs": own.build_inputs})
        return self.flags.over(config)

    def limit_settings(self, base: Revision) -> ProjectConfig:
        """The base's, so that a change cannot loosen its own test. Uncommitted edits are the user's own."""
        on_disk = self._on_disk.only(LIMIT_KEYS)
        committed = self.committed(self.repository.revision("HEAD")).only(LIMIT_KEYS)
        if self.is_users_checkout and on_disk != committed:
            return on_disk
        trusted = self.committed(base).only(LIMIT_KEYS)
        if trusted != on_disk:
            self.notes.append("Thresholds and tolerances are the base's, which differ from your checkout's.")
        return trusted

    def pull_request_terms(self, base: Revision) -> ProjectConfig:
        """The time for undecided cases, and the price. As with limits, a pull request cannot set them."""
        return self.flags.over(self.committed(base)).only(TERMS_KEYS)

    def limits(self, case: Case, settings: ProjectConfig) -> Limits:
        """The most particular source wins: a flag, a [[cases]] entry, the benchmark, the file."""
        entries = [entry for entry in reversed(settings.cases) if case.matches(entry.match)]
        chosen: dict[str, float] = {}
        for source in (self.flags, *entries, case, settings, self.fallback):
            for name in ("threshold", "tolerance"):
                if (value := getattr(source, name)) is not None:
                    chosen.setdefault(name, value)
        return Limits(**chosen)

    def committed(self, revision: Revision) -> ProjectConfig:
        if revision.dirty:
            return self._on_disk
        try:
            return config_of_revision(revision)
        except PerfwatchError as error:  # a past commit cannot be mended, and must not block its own fix
            self.notes.append(f"Ignored {error}")
            return ProjectConfig()

"""A suite's cases, as discovery describes them."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field, ValidationError

from perfwatch.errors import PerfwatchError, describe_problems
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.workers.launcher import Launcher
from perfwatch.measure.workers.processes import TrialError
from perfwatch.model.fields import CaseKey, Document, Name, Params, case_key, case_name
from perfwatch.model.units import Better

IMPORT_TIMEOUT = 300
MOST_CASES = 10_000


class DeclaredMetric(Document):
    unit: Name
    better: Better | None
    gating: bool


class Wrapped(Document):
    """How a command's output is read, and the card that it needs."""

    name: Name | None
    unit: Name | None
    file: Name | None
    gate: list[Name]
    capability: tuple[int, int] | None
    memory_gb: float | None


class Hosted(Document):
    """A case's model server, and the card that it needs."""

    launch: Name  # a digest of its command and variables
    start_timeout: float
    capability: tuple[int, int] | None
    memory_gb: float | None


class Case(Document):
    benchmark: Name
    params: Params = {}
    module: str = ""
    kind: Literal["time", "timeraw", "track", "mem", "peakmem"] = "time"
    style: Literal["plain", "kernel", "end_to_end"] = "plain"
    unit: str = Field(default="seconds", max_length=100)
    better: Better | None = None
    metrics: dict[Name, DeclaredMetric] = {}
    has_tokens: bool = False
    energy: bool = False
    gpus: int = 0  # that it says it needs
    tags: list[str] = []
    threshold: float | None = None
    tolerance: float | None = None
    timeout: float | None = None
    cache_key: str | None = None
    cache_timeout: float | None = None
    version: Name | None = None
    command: Wrapped | None = None
    server: Hosted | None = None
    written_by: "Case | None" = None  # the command in whose output it was found

    @property
    def declared(self) -> "Case":
        """The case of the suite that it comes from."""
        return self.written_by or self

    @property
    def key(self) -> CaseKey:
        return case_key(self.benchmark, self.params)

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)

    @property
    def is_timed(self) -> bool:
        return self.kind in ("time", "timeraw")

    @property
    def server_key(self) -> Hashable | None:
        """Equal for the cases that one start of a server can serve."""
        return self.server and (self.server.launch, self.gpus, self.cache_key)

    def matches(self, pattern: re.Pattern[str]) -> bool:
        return any(
            map(pattern.search, {self.name, self.benchmark, self.declared.name, self.declared.benchmark})
        )


@dataclass(frozen=True)
class Selection:
    patterns: Sequence[re.Pattern[str]] = ()
    tags: Sequence[str] = ()
    keys: Collection[CaseKey] = ()

    def includes(self, case: Case) -> bool:
        if self.keys and case.key not in self.keys and case.declared.key not in self.keys:
            return False
        named = not self.patterns or any(map(case.matches, self.patterns))
        return named and (not self.tags or bool(set(self.tags) & set(case.tags)))

    def may_include_module(self, stand_in: Case) -> bool:
        """Of a module that cannot be imported, only the name is known."""
        holds_key = any(f"{benchmark}.".startswith(f"{stand_in.benchmark}.") for benchmark, _ in self.keys)
        return (holds_key or not self.keys) and Selection(self.patterns).includes(stand_in)


@dataclass(frozen=True)
class Suite:
    cases: list[Case]
    broken: dict[str, str]  # why each module that cannot be imported cannot

    def with_tags_of(self, other: "Suite") -> "Suite":
        """Its cases with the tags that they have in either, so that dropping a tag hides none."""
        tags = {case.key: case.tags for case in other.cases}
        cases = [case.model_copy(update={"tags": case.tags + tags.get(case.key, [])}) for case in self.cases]
        return Suite(cases, self.broken)

    def why_broken(self, module: str) -> str | None:
        """The error of this module, or of a package that holds it."""
        wanted = f"{module}.".partition(".")[2]
        for name, reason in self.broken.items():
            if wanted.startswith(f"{name}.".partition(".")[2]):
                return reason
        return None


def discover(launcher: Launcher, side: Side) -> Suite:
    """A module that cannot be imported, even by crashing, costs only its own cases."""
    cases: dict[CaseKey, Case] = {}
    broken: dict[str, str] = {}
    worker = launcher.start(side)
    try:
        modules = worker.ask("list_modules", "while starting", IMPORT_TIMEOUT)["modules"]
    except TrialError as error:
        modules, broken[side.package] = [], error.reason
    for module in modules:
        if worker.stopped:
            launcher.stop([worker])
            worker = launcher.start(side)
        try:
            found = worker.ask("discover", "while being imported", IMPORT_TIMEOUT, module=module)["cases"]
            for case in [Case.model_validate(described) for described in found]:
                cases.setdefault(case.key, case)
        except TrialError as error:
            broken[module] = error.reason
        except ValidationError as error:
            broken[module] = f"a benchmark's {describe_problems(error.errors())}"
        if len(cases) > MOST_CASES:
            raise PerfwatchError(f"the {side.role}'s suite has more than {MOST_CASES:,} cases")
    launcher.stop([worker])
    # When a package is broken, its modules only repeat its error.
    causes = {name: why for name, why in broken.items() if name.rpartition(".")[0] not in broken}
    return Suite(list(cases.values()), causes)

"""What one side of a comparison has that the other has not, beside its commit."""

import json
from dataclasses import dataclass, field

from perfwatch.bench.arguments import ARGUMENTS_VARIABLE, OWN_PYTHON_VARIABLE
from perfwatch.measure.config import ProjectConfig


@dataclass(frozen=True)
class Variant:
    settings: ProjectConfig = field(default_factory=ProjectConfig)  # python, build and wrapper
    env: dict[str, str] = field(default_factory=dict)  # for the benchmarks; a flag must not cost a build
    arguments: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.settings.model_fields_set or self.env or self.arguments)

    @property
    def for_workers(self) -> dict[str, str]:
        """The variables that tell them of it."""
        told = {OWN_PYTHON_VARIABLE: "1"} if self.settings.python else {}
        return told | ({ARGUMENTS_VARIABLE: json.dumps(self.arguments)} if self.arguments else {})

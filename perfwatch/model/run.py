"""The run document: the results of one commit on one testbed at one time."""

import re
import statistics
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from perfwatch.model.fields import (
    LONGEST_NAME,
    Count,
    Document,
    Facts,
    Label,
    Moment,
    Name,
    Params,
    Sha,
    Text,
    Value,
    Whole,
    case_key,
    case_name,
    shortened,
)
from perfwatch.model.units import Better, to_base, usual_direction

LARGEST_DOCUMENT = 32 * 2**20
MOST_RESULTS = 50_000
MOST_ANCESTORS = 10_000
ANCESTORS_RECORDED = 100  # by perfwatch itself, unless it knows that more are needed
IMPORTED_FROM = "imported_from"  # the fact that names the other tool which a run came from
USUAL_DEFAULT_BRANCHES = ("main", "master")
LARGEST_SAMPLE = 1e100  # leaves room to sum and square without overflow
_NEVER_NEGATIVE = {"s", "J", "W", "B/s", "FLOP/s", "tokens/s"}

Status = Literal["ok", "failed", "skipped", "unavailable"]
Role = Literal["base", "head"]
GpuCount = Annotated[int, Field(ge=1, le=1_000_000), Whole]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Purpose = Annotated[
    Literal["history", "pull_request", "pull request", "confirmation", "bisection"],
    AfterValidator(lambda purpose: purpose.replace(" ", "_")),
]


class Commit(Document):
    sha: Sha
    ancestors: list[Sha] = Field(
        default=[], max_length=MOST_ANCESTORS, description="The first-parent chain, nearest first."
    )
    branch: Name | None = None
    time: Moment | None = None
    subject: Text | None = None

    @model_validator(mode="after")
    def _chain_has_no_loop(self) -> Self:
        if len({self.sha, *self.ancestors}) <= len(self.ancestors):
            raise ValueError("a commit appears twice in the chain of ancestors")
        return self


class Testbed(Document):
    """A class of hardware. Never a host."""

    # A name pasted from nvidia-smi keeps its newline, which would start a testbed of its own.
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=False)

    accelerator: Name | None = None
    count: GpuCount = Field(default=1, description="How many accelerators were used.")
    cpu: Name | None = None
    name: Name | None = Field(default=None, description="Replaces the label made from the hardware.")

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.accelerator or self.cpu or self.name):
            raise ValueError("give an accelerator, a cpu or a name")
        return self

    @property
    def label(self) -> str:
        if self.accelerator and self.count > 1 and not self.name:
            return f"{self.count} × {self.accelerator}"
        return str(self.name or self.accelerator or self.cpu)

    def using(self, gpus: int | None) -> "Testbed":
        """That of a case which used so many of its accelerators. None stands for its own count."""
        if gpus is None or not (self.accelerator or self.name):
            return self
        name = self.name and self.name.removeprefix(f"{self.count} × ")
        if name and gpus > 1:
            name = shortened(f"{gpus} × {name}", LONGEST_NAME)
        return self.model_copy(update={"count": gpus, "name": name})


def split_label(label: str) -> tuple[int, str]:
    """The count that a testbed's label starts with, or 1, and the label of one of its accelerators."""
    several = re.fullmatch(r"([1-9][0-9]{0,6}) × (.+)", label)
    return (int(several[1]), several[2]) if several else (1, label)


class Telemetry(Document):
    """The state of the process, its cards and the host during one trial."""

    steady: bool | None = Field(default=None, description="False if it was still speeding up after warm-up.")
    lowest_clock_mhz: Count | None = None
    highest_clock_mhz: Count | None = None
    memory_clock_mhz: Count | None = None
    highest_temperature_c: Count | None = None
    throttle_reasons: list[Name] = Field(default=[], max_length=20)
    cpu_wait: Fraction | None = Field(
        default=None, description="Of the time that its threads could have run, the share without a CPU."
    )
    cpu_steal: Fraction | None = Field(
        default=None, description="The share of its CPUs' busy time that a hypervisor gave to others."
    )
    cpu_throttled: Fraction | None = Field(
        default=None, description="The share of periods in which its cgroup ran out of CPU quota."
    )


class Result(Document):
    """One metric of one case. Validation converts it to its base unit."""

    benchmark: Name
    params: Params = Field(default={})
    metric: Name
    unit: Name | None = None
    better: Better | None = Field(default=None, description="If left out, it follows from the unit.")
    gating: bool | None = Field(default=None, description="Whether it can raise an alarm.")
    status: Status = "ok"
    reason: Text | None = None
    trials: list[Annotated[list[Value], Field(min_length=1, fail_fast=True)]] = Field(
        default=[], fail_fast=True, description="One list of samples for each process."
    )
    thinned: bool = Field(default=False, description="Retention has left only the median of each trial.")
    rounds: Count | None = Field(default=None, description="How many equal turns a trial's samples came in.")
    gpus: GpuCount | None = Field(default=None, description="That the case used; by default the testbed's.")
    method: Name | None = None
    version: Label | None = Field(default=None, description="The version that the benchmark declares.")
    telemetry: list[Telemetry] = Field(
        default_factory=list, fail_fast=True, description="One for each trial, or none."
    )

    @property
    def median(self) -> float:
        """Of the trials' medians."""
        return statistics.median(map(statistics.median, self.trials))

    @model_validator(mode="after")
    def _check_and_convert(self) -> Self:
        if self.status == "ok" and not (self.trials and self.unit):
            raise ValueError("a result needs trials and a unit, unless its status says why it has none")
        if self.status != "ok" and self.trials:
            raise ValueError(f"a result that is {self.status} has no trials")
        if self.telemetry and len(self.telemetry) != len(self.trials):
            raise ValueError("telemetry needs one entry for each trial")
        if self.thinned and (self.telemetry or set(map(len, self.trials)) != {1}):
            raise ValueError("a thinned result has one sample for each trial, and no telemetry")
        if self.unit is None:
            return self
        self.unit, factor = to_base(self.unit)
        if not 0 < len(self.unit) <= LONGEST_NAME:
            raise ValueError("the unit is blank, or too long")
        if factor != 1:
            self.trials = [[sample * factor for sample in trial] for trial in self.trials]
        if "better" not in self.model_fields_set:
            self.better = usual_direction(self.unit)
        if self.unit in _NEVER_NEGATIVE and any(min(trial) < 0 for trial in self.trials):
            raise ValueError(f"trials in {self.unit} cannot be negative")
        if any(max(map(abs, trial)) > LARGEST_SAMPLE for trial in self.trials):
            raise ValueError(f"samples must lie within ±{LARGEST_SAMPLE} {self.unit}")
        return self


class Duration(Document):
    """How long a case took to measure, for planning. A wrapped command counts as one case."""

    benchmark: Name
    params: Params = Field(default={})
    gpus: GpuCount | None = None
    once: Seconds = Field(description="Seconds for each side, to compile, check and size it.")
    each: Seconds = Field(description="Seconds for each process.")
    server_start: Seconds = Field(
        default=0, description="Further seconds for each, which a server's cases share."
    )


class Run(Document):
    format: Literal["perfwatch.run/1"]
    id: Label | None = Field(default=None, description="Makes a retry harmless.")
    project: Name
    commit: Commit
    testbed: Testbed
    environment: Facts = Field(default={})
    default_branch: Name | None = Field(default=None, description="The remote's HEAD, where it is known.")
    purpose: Purpose = "history"
    comparison: Name | None = None
    side: Role | None = None
    suite_revision: Sha | None = None
    dirty: bool = False
    started_at: Moment | None = None
    idle_watts: Value | None = Field(default=None, description="Of one card.")
    results: list[Result] = Field(max_length=MOST_RESULTS, fail_fast=True)
    durations: list[Duration] = Field(default=[], max_length=MOST_RESULTS, fail_fast=True)

    @model_validator(mode="after")
    def _results_are_distinct(self) -> Self:
        seen = set()
        for result in self.results:
            key = case_key(result.benchmark, result.params), result.metric
            if key in seen:
                name = case_name(result.benchmark, result.params)
                raise ValueError(f"results: {result.metric} of {name} appears twice")
            seen.add(key)
        return self

    @property
    def is_imported(self) -> bool:
        return IMPORTED_FROM in self.environment

    @property
    def enters_history(self) -> bool:
        return self.purpose == "history" and not self.dirty


class StoredCase(Document):
    """A case that a commit's history already has an outcome for."""

    benchmark: Name
    params: Params
    version: Name | None


class Receipt(BaseModel):
    """The answer to an upload."""

    id: str
    created: bool = Field(description="False if exactly this was stored already.")

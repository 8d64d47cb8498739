"""A comparison: two interleaved runs and their verdicts."""

from typing import Literal, Self

from pydantic import Field, model_validator

from perfwatch.model.fields import Count, Document, Moment, Name, Params, Sha, Text, case_name
from perfwatch.model.run import MOST_RESULTS, GpuCount, Run, Testbed
from perfwatch.model.units import Better
from perfwatch.model.verdict import Verdict

ID_PATTERN = r"^[0-9A-Za-z_-]{1,64}$"
NOT_MEASURED = "not measured"  # starts the reason of a skipped case that nobody tried to run
RAN_ON_BASE = "; it ran on the base"  # ends that of one that only the head skips
MOST_DIFFERENCES = 500

Outcome = Literal["regressed", "passed", "unjudged"]


class Row(Document):
    """The verdict on one metric of one case. Changes are shares: 0.02 is 2%."""

    benchmark: Name
    params: Params = Field(default={})
    metric: Name
    verdict: Verdict
    change: float | None = Field(default=None, description="head ÷ base − 1.")
    interval: tuple[float, float] | None = Field(default=None, description="95% interval of the change.")
    detectable: float | None = Field(
        default=None, description="The smallest change that would have been flagged four times in five."
    )
    base: float | None = None
    head: float | None = None
    unit: Name | None = None
    better: Better | None = None
    gating: bool = Field(default=True, description="Whether it can raise an alarm.")
    newly_failed: bool = False
    threshold: float | None = None
    tolerance: float | None = None
    processes: Count = Field(default=0, description="Trials on each side.")
    gpus: GpuCount | None = Field(default=None, description="That the case used; by default the testbed's.")
    method: Name | None = None
    reason: Text | None = None

    @property
    def case(self) -> str:
        return case_name(self.benchmark, self.params)

    @property
    def raises_alarm(self) -> bool:
        return self.newly_failed or (self.gating and self.verdict is Verdict.REGRESSION)

    @property
    def times_a_call(self) -> bool:
        """One that can be profiled: not a command's time, a tracked value or a timeraw_* benchmark's."""
        return self.metric == "time" and self.method not in (None, "track", "new-interpreter")

    @property
    def is_left_out(self) -> bool:
        return self.verdict is Verdict.SKIPPED and (self.reason or "").startswith(NOT_MEASURED)


class ComparedRevision(Document):
    label: Name = Field(description="What the user called it.")
    sha: Sha
    subject: Text = ""
    dirty: bool = False


class PullRequest(Document):
    """The pull request that a comparison is of."""

    number: Count | None = None
    head: Sha = Field(description="Its own commit. The comparison's head may be a test merge of it.")
    labels: list[Name] = Field(default=[], max_length=200, description="Those that it had.")
    mapped_labels: list[Name] = Field(default=[], max_length=200, description="Those that select cases.")


class Difference(Document):
    """A package's version on each side. Null where it is not installed."""

    name: Name
    base: Text | None = None
    head: Text | None = None


class Variation(Document):
    """What one side was given apart from the other. What looks like a secret is stored as "(hidden)"."""

    kind: Literal["python", "env", "args", "build", "wrapper"]
    name: Name | None = Field(default=None, description="The variable's.")
    base: Text | None = None
    head: Text | None = None

    @model_validator(mode="after")
    def _only_variables_have_names(self) -> Self:
        if (self.kind == "env") != (self.name is not None):
            raise ValueError("a variable needs a name, and nothing else has one")
        return self


class ComparisonHeader(Document):
    id: str = Field(pattern=ID_PATTERN)
    project: Name
    created_at: Moment
    base: ComparedRevision
    head: ComparedRevision
    testbed: Testbed
    seconds: float = Field(ge=0)
    interrupted: bool = False
    gpu_hour_price: float | None = Field(default=None, gt=0, description="Dollars. An assumption.")
    idle_watts: float | None = None
    notes: list[Text] = Field(default=[], max_length=1000)
    pull_request: PullRequest | None = None
    varied: list[Variation] = Field(default=[], max_length=MOST_DIFFERENCES)
    packages: list[Difference] = Field(
        default=[], max_length=MOST_DIFFERENCES, description="Those that differ."
    )


class Comparison(ComparisonHeader):
    results: list[Row] = Field(max_length=MOST_RESULTS, fail_fast=True)

    def outcome(self, strict: bool = False) -> Outcome:
        if any(row.raises_alarm for row in self.results):
            return "regressed"
        judged = [row.verdict.is_judged for row in self.results if row.gating]
        if self.interrupted or not any(judged) or (strict and not all(judged)):
            return "unjudged"
        return "passed"


class ComparisonSummary(ComparisonHeader):
    outcome: Outcome
    counts: dict[Verdict, int] = Field(description="Gating metrics, by verdict.")


class ComparisonWithRuns(Document):
    """What is stored, all or nothing, when a comparison ends."""

    comparison: Comparison
    base: Run
    head: Run

    @model_validator(mode="after")
    def _runs_belong_to_it(self) -> Self:
        comparison = self.comparison
        for role, run, revision in (
            ("base", self.base, comparison.base),
            ("head", self.head, comparison.head),
        ):
            expected = comparison.project, comparison.id, role, revision.sha
            if (run.project, run.comparison, run.side, run.commit.sha) != expected:
                raise ValueError(
                    f"{role}: its project, comparison, side and commit must match the comparison"
                )
        return self

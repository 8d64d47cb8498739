"""Series and their history, as the service shows them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from perfwatch.model.fields import Name, Params, Request, case_name
from perfwatch.model.run import Status
from perfwatch.model.units import Better

Health = Literal["active", "new", "failing", "gone", "silent", "unmeasured"]


class CaseName(Request):
    benchmark: Name
    params: Params = Field(default={})

    def __str__(self) -> str:
        return case_name(self.benchmark, self.params)


class SeriesName(BaseModel):
    benchmark: str
    params: dict[str, str]
    metric: str
    testbed: str
    unit: str | None

    @property
    def case(self) -> str:
        return case_name(self.benchmark, self.params)


class Standing(BaseModel):
    """Where a series stands on the default branch."""

    health: Health
    gating: bool = False
    points: int = Field(default=0, description="Commits that have a value.")
    first_commit: str | None = None
    last_commit: str | None = None
    last_failure: str | None = Field(default=None, description="Its case's newest result, if that failed.")
    last_value: float | None = None
    last_received_at: datetime | None = None
    usual_gap_commits: float | None = Field(default=None, description="Between its recent values.")
    usual_gap_seconds: float | None = None
    noise: float | None = Field(
        default=None, description="The scatter of its recent values from commit to commit, as a share."
    )
    reason: str | None = Field(default=None, description="Why its newest result has no value.")


class Series(SeriesName):
    id: int
    better: Better | None
    standing: Standing | None = Field(description="Null until it is analysed.")


class EnvironmentChange(BaseModel):
    fact: str
    before: str | None
    after: str | None


# A model takes five times as long to make, and a page has a thousand.
@dataclass(slots=True)
class HistoryPoint:
    commit: str
    time: datetime | None
    subject: str | None
    status: Status
    value: Annotated[float | None, Field(description="With reruns, the median of their values.")]
    spread: Annotated[float | None, Field(description="Between its last run's trials; null with one trial.")]
    reason: str | None
    runs: int
    gap: Annotated[int, Field(description="Commits since the point before that have no result.")]
    method: str | None
    version: str | None
    breaks: Annotated[bool, Field(description="Its method or version differs from that of the value before.")]
    environment_changes: list[EnvironmentChange]


class AliasRequest(Request):
    old: CaseName
    new: CaseName


class Alias(AliasRequest):
    id: int


class Branch(BaseModel):
    name: str | None = Field(description="Null while no run has named a branch.")
    default: bool
    watched: bool = Field(description="Whether it raises alerts.")
    tip: str
    commits: int

"""Costs as the service shows them. A figure that cannot be computed is null, and a reason says why."""

import re
from datetime import date, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from perfwatch.model.fields import Page, case_name
from perfwatch.model.price import Price
from perfwatch.model.traffic import Portion
from perfwatch.model.units import to_base

Per = Literal["token", "request"]
Outcome = Literal["within", "misses", "lacks_metric", "no_cost", "failing", "retired"]
Cause = Literal["code", "environment"]

MONTH = r"^(19|[2-8][0-9])[0-9]{2}-(0[1-9]|1[0-2])$"
OBJECTIVE = r"([^,<=>]{1,200})(<=?|>=?|=) ?([0-9]{1,15}(?:\.[0-9]{1,15})?) ?([A-Za-zµμ%][A-Za-z/ ]{0,30})"
MonthName = Annotated[str, Field(pattern=MONTH)]
Slo = Annotated[str, Field(pattern=f"^{OBJECTIVE}(,{OBJECTIVE})*$", max_length=2000)]


class Objective(NamedTuple):
    metric: str
    relation: str  # "=" leaves the direction to the metric
    limit: float
    unit: str


def objectives_in(slo: str) -> list[Objective]:
    objectives = []
    for metric, relation, amount, written in re.findall(OBJECTIVE, slo):
        unit, factor = ("share", 0.01) if written == "%" else to_base(written)
        objectives.append(Objective(metric.strip(), relation[0], float(amount) * factor, unit))
    return objectives


class UnitCost(BaseModel):
    per_million_tokens: float | None = Field(default=None, description="Dollars, for output tokens.")
    per_request: float | None = None
    reason: str | None = Field(default=None, description="Why a figure is null.")

    def per(self, what: Per) -> float | None:
        return self.per_million_tokens if what == "token" else self.per_request


class CostPoint(BaseModel):
    commit: str
    time: datetime
    at_prices_of_the_day: UnitCost
    at_constant_prices: UnitCost
    price_changed: bool = Field(description="Since the point before.")
    breaks: bool = Field(description="Its method or version differs from that of the value before.")


class CaseCost(UnitCost):
    """At the newest commit that measured the case, and at today's prices."""

    benchmark: str
    params: dict[str, str]
    testbed: str
    series: int = Field(description="Its rate's series, whose /costs route has its history.")
    commit: str
    time: datetime
    tokens_per_second: float | None

    @property
    def case(self) -> str:
        return case_name(self.benchmark, self.params)


class Observed(BaseModel):
    value: float
    unit: str


class Candidate(CaseCost):
    outcome: Outcome
    why: str | None = Field(description="What rules it out.")
    observed: dict[str, Observed] = Field(description="The SLO's metrics that it has.")


class Cheapest(Page[Candidate]):
    """The items are all the cases that were weighed: those within the SLO first, cheapest first."""

    cheapest: Candidate | None
    counts: dict[Outcome, int]


class Split(BaseModel):
    """Dollars. To the cent, the parts add up to the total."""

    total: float
    code: float
    environment: float
    price: float


class LevelChange(BaseModel):
    day: date
    commit: str | None = Field(description="Null where no one commit is to blame.")
    case: str
    testbed: str
    quantity: Literal["time", "energy"]
    change: float = Field(description="In the time or energy that a token or request takes: 0.02 is 2%.")
    cause: Cause
    detail: str | None


class MonthlyPortion(Portion):
    dollars: float | None
    previous_dollars: float | None
    kwh: float | None
    last_measured: date | None


class MonthlyCost(BaseModel):
    """A model of what the traffic costs, and never a bill."""

    project: str
    month: str
    previous_month: str
    dollars: float | None
    previous_dollars: float | None
    change: Split | None
    kwh: float | None = Field(description="As measured, without PUE. Null unless every case has energy.")
    reason: str | None = Field(description="Why the figure or its change is null.")
    mix: list[MonthlyPortion]
    level_changes: list[LevelChange] = Field(description="In either month, oldest first.")
    prices: list[Price] = Field(description="Those that held in either month.")
    assumptions: list[str]

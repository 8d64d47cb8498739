"""What a run or a comparison would take, as `--plan` prints it."""

from pydantic import BaseModel, Field

from perfwatch.model.fields import Params, case_name
from perfwatch.model.run import Testbed


class Outlay(BaseModel):
    seconds: float
    gpu_minutes: float
    dollars: float | None = Field(description="Null without a price.")


class ForecastCase(BaseModel):
    benchmark: str
    params: Params
    gpus: int
    sides: int = Field(description="The commits that it would be measured at.")
    outlay: Outlay | None = Field(description="Null if it has no past duration on this hardware.")

    @property
    def case(self) -> str:
        return case_name(self.benchmark, self.params)


class Forecast(BaseModel):
    testbed: Testbed
    processes: int = Field(description="Of each case, on each side.")
    cases: list[ForecastCase]
    already_stored: int = Field(description="Cases at commits, which a run would skip.")
    lacking_gpus: list[str] = Field(description="Cases that need more than are here, and would be skipped.")
    starting: Outlay = Field(description="Taking the card and importing the suite, for each commit.")
    total: Outlay = Field(description="Of starting, and of the cases that have a past duration.")
    most: Outlay | None = Field(description="Of a comparison whose undecided cases use up its budget.")
    why_no_dollars: str | None

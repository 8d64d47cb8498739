"""What a project serves in a month, and which cases stand for it."""

from typing import Literal

from pydantic import BaseModel, Field

from perfwatch.model.fields import Name, Request, Text, case_name

Counted = Literal["output_tokens", "input_tokens", "requests"]
COUNTED: tuple[Counted, ...] = ("output_tokens", "input_tokens", "requests")
LARGEST_MIX = 100


class WeightRequest(Request):
    case: Text = Field(description="A case, a benchmark or a glob pattern, which may end in @TESTBED.")
    testbed: Name = Field(default="*", description="A testbed or a glob pattern. One case must match both.")
    weight: float = Field(default=1, ge=1e-9, le=1e18, description="Relative to the others in this mix.")


class VolumeRequest(Request):
    per_month: float = Field(ge=1, le=1e18)
    mix: list[WeightRequest] = Field(min_length=1, max_length=LARGEST_MIX)


class TrafficRequest(Request):
    """The volumes add up, so each piece of work belongs in only one."""

    output_tokens: VolumeRequest | None = None
    input_tokens: VolumeRequest | None = Field(default=None, description="For cases that only read prompts.")
    requests: VolumeRequest | None = Field(default=None, description="For work not counted in tokens.")


class Portion(BaseModel):
    """The part of a month's volume that one case stands for."""

    counted: Counted
    benchmark: str
    params: dict[str, str]
    testbed: str
    share: float = Field(description="Of the volume that is counted alike.")
    per_month: float

    @property
    def case(self) -> str:
        return case_name(self.benchmark, self.params)


class Traffic(BaseModel):
    mix: list[Portion] = Field(description="Empty while no traffic is set.")

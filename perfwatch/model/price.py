"""What a testbed costs, from a date on."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from perfwatch.model.fields import Name, Request

DEAREST = 10**9


def _whole(value: object) -> object:
    """To JSON Schema, 8.0 is an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


class Rented(Request):
    """The rent includes electricity."""

    kind: Literal["rented"]
    gpu_hour: float = Field(ge=0.0001, le=DEAREST, description="Dollars for one GPU for one hour.")


class Owned(Request):
    kind: Literal["owned"]
    purchase: float = Field(ge=0.01, le=DEAREST, description="Dollars for one GPU and its share of the host.")
    lifetime: float = Field(ge=0.01, le=100, description="Years over which the purchase is written off.")
    overhead: float = Field(default=0, ge=0, le=DEAREST, description="Dollars a year for one GPU.")
    electricity: float = Field(ge=0, le=1000, description="Dollars a kWh; 0 if the overhead includes it.")
    pue: float = Field(default=1, ge=1, le=10, description="The facility's energy for each unit measured.")


class PriceTerms(Request):
    basis: Annotated[Rented | Owned, Field(discriminator="kind")]
    utilisation: float = Field(default=1, ge=0.001, le=1, description="The share of paid time that is busy.")
    gpus: Annotated[int, Field(ge=1, le=1_000_000), BeforeValidator(_whole)] | None = Field(
        default=None, description="By default, what the testbed's newest run states."
    )


class PriceRequest(PriceTerms):
    testbed: Name | None = Field(default=None, description="Its whole label; by default the only testbed.")
    since: date | None = Field(default=None, description="Its first day, in UTC; by default today.")


class Price(BaseModel):
    """It holds until the testbed's next price."""

    id: int
    testbed: str
    since: date
    basis: Annotated[Rented | Owned, Field(discriminator="kind")]
    utilisation: float
    gpus: int = Field(description="As given, or else as the testbed's newest run states, or else 1.")
    measured: bool = Field(description="Whether any history run has this testbed.")

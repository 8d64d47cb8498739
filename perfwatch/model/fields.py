"""Field types and limits that the documents share."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

LONGEST_NAME = 500
LONGEST_TEXT = 4000
LARGEST_VALUE = 1e100  # leaves room to convert, sum and square without overflow

_NO_NUL = r"^[^\x00]*$"  # Postgres cannot store it


def _in_utc(moment: datetime) -> datetime:
    if not 1900 <= moment.year <= 9000:
        raise ValueError("the year must lie between 1900 and 9000")
    return moment.astimezone(UTC)


Name = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_NAME, pattern=_NO_NUL)]
Text = Annotated[str, StringConstraints(max_length=LONGEST_TEXT, pattern=_NO_NUL)]
Sha = Annotated[str, StringConstraints(pattern=r"^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$", to_lower=True)]
Value = Annotated[float, Field(strict=True, ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Moment = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Params = Annotated[dict[Name, Text], Field(max_length=50)]


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


def storable(text: str, longest: int = LONGEST_TEXT) -> str:
    """Text from measured code or git, made fit for a document."""
    text = text.replace("\0", "").encode(errors="replace").decode()
    return text if len(text) <= longest else text[: longest - 1] + "…"


def case_name(benchmark: str, params: dict[str, str]) -> str:
    """How a case is shown, and what `--bench` is matched against."""
    if not params:
        return benchmark
    return f"{benchmark}({', '.join(f'{name}={value}' for name, value in params.items())})"


CaseKey = tuple[str, tuple[tuple[str, str], ...]]


def case_key(benchmark: str, params: dict[str, str]) -> CaseKey:
    """A case's identity, which the order of its parameters is no part of."""
    return benchmark, tuple(sorted(params.items()))

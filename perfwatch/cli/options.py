"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from perfwatch.errors import PerfwatchError, describe_problems

if TYPE_CHECKING:
    from pydantic import BaseModel

    from perfwatch.measure.cases import Selection
    from perfwatch.measure.config import ProjectConfig

Model = TypeVar("Model", bound="BaseModel")

Bench = Annotated[
    list[str] | None, typer.Option("--bench", "-b", metavar="REGEX", help="Only cases whose name matches.")
]
Tag = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Only cases with this tag.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Plan = Annotated[
    bool,
    typer.Option("--plan", help="Only print the cases, and the GPU-minutes and dollars they would take."),
]
Project = Annotated[
    str | None, typer.Option(metavar="NAME", help="The project; by default this repository's.")
]
Build = Annotated[str | None, typer.Option(metavar="COMMAND", help="A shell command to run in each tree.")]
Python = Annotated[str | None, typer.Option(metavar="PATH", help="The interpreter that runs the benchmarks.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")]
DEFAULT_PORT = 8000


def from_flags(model: "type[Model]", **flags: object) -> "Model":
    """Leaves out the flags that were not given, and names a wrong one as it is typed."""
    return _validated(model, {name: value for name, value in flags.items() if value is not None})


def edit_from_flags(model: "type[Model]", **flags: object) -> "Model":
    """An empty value clears its field."""
    given = {name: None if value == "" else value for name, value in flags.items() if value is not None}
    if not given:
        raise PerfwatchError("give something to change; --help lists the flags")
    return _validated(model, given, strict=False)


def share_of(flag: str, typed: str | None) -> float | None:
    from perfwatch.measure.config import parse_share

    try:
        return None if typed is None else parse_share(typed)
    except ValueError as error:
        raise PerfwatchError(f"{flag}: {error}") from None


def _validated(model: "type[Model]", given: dict[str, object], strict: bool | None = None) -> "Model":
    from pydantic import ValidationError

    try:
        return model.model_validate(given, strict=strict)
    except ValidationError as error:
        problems = [
            {**p, "loc": [f"--{str(name).replace('_', '-')}" for name in p["loc"][:1]]}
            for p in error.errors()
        ]
        raise PerfwatchError(describe_problems(problems)) from None


def selection_of(bench: list[str] | None, tags: list[str] | None) -> "Selection":
    from perfwatch.measure.cases import Selection
    from perfwatch.measure.config import parse_pattern

    try:
        return Selection([parse_pattern(pattern) for pattern in bench or ()], tags or ())
    except ValueError as error:
        raise PerfwatchError(f"--bench: {error}") from None


def settings_from_flags(**flags: object) -> "ProjectConfig":
    from perfwatch.measure.config import ProjectConfig

    return from_flags(ProjectConfig, **flags)


def check_project_name(name: str) -> None:
    from pydantic import create_model

    from perfwatch.model.fields import Name

    from_flags(create_model("Flags", project=(Name, ...)), project=name)

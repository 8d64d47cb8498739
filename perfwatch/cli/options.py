"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.errors import PerfwatchError, describe_problems

if TYPE_CHECKING:
    from perfwatch.measure.cases import Selection
    from perfwatch.measure.config import ProjectConfig

Bench = Annotated[
    list[str] | None, typer.Option("--bench", "-b", metavar="REGEX", help="Only cases whose name matches.")
]
Tag = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Only cases with this tag.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Project = Annotated[str | None, typer.Option(metavar="NAME", help="The project to store results under.")]
Build = Annotated[str | None, typer.Option(metavar="COMMAND", help="A shell command to run in each tree.")]
Python = Annotated[str | None, typer.Option(metavar="PATH", help="The interpreter that runs the benchmarks.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")]
DEFAULT_PORT = 8000


def selection_of(bench: list[str] | None, tags: list[str] | None) -> "Selection":
    from perfwatch.measure.cases import Selection
    from perfwatch.measure.config import parse_pattern

    try:
        return Selection([parse_pattern(pattern) for pattern in bench or ()], tags or ())
    except ValueError as error:
        raise PerfwatchError(f"--bench: {error}") from None


def settings_from_flags(**flags: object) -> "ProjectConfig":
    from pydantic import ValidationError

    from perfwatch.measure.config import ProjectConfig

    try:
        return ProjectConfig.model_validate(
            {name: value for name, value in flags.items() if value is not None}
        )
    except ValidationError as error:
        problems = [{**p, "loc": [f"--{str(p['loc'][0]).replace('_', '-')}"]} for p in error.errors()]
        raise PerfwatchError(describe_problems(problems)) from None

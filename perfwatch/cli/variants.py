"""The flags that make the two sides of `compare` differ in more than their commits."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.errors import PerfwatchError, describe_problems

if TYPE_CHECKING:
    from perfwatch.measure.builds.variants import Variant

MOST_VARIABLES = 100

Python = Annotated[str | None, typer.Option(metavar="PATH", help="This side's interpreter.")]
Env = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable for this side's benchmarks.")
]
Args = Annotated[
    list[str] | None, typer.Option(metavar="WORDS", help="Appended to this side's commands and servers.")
]
Build = Annotated[str | None, typer.Option(metavar="COMMAND", help="This side's build command.")]
Wrapper = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="What this side runs in, such as a container.")
]


def variant_of(
    role: str,
    python: str | None,
    env: list[str] | None,
    args: list[str] | None,
    build: str | None,
    wrapper: str | None,
) -> "Variant":
    from pydantic import ValidationError

    from perfwatch.measure.builds.variants import Variant
    from perfwatch.measure.config import ProjectConfig

    if python and "/" in python:  # not resolved: a virtual environment's is a link to the system's
        python = str(Path(python).expanduser().absolute())
    given = {"python": python, "build": build, "wrapper": wrapper}
    try:
        settings = ProjectConfig.model_validate(
            {key: each for key, each in given.items() if each is not None}
        )
    except ValidationError as error:
        problems = [{**problem, "loc": [f"--{role}-{problem['loc'][0]}"]} for problem in error.errors()]
        raise PerfwatchError(describe_problems(problems)) from None
    try:
        arguments = [word for words in args or () for word in shlex.split(words)]
    except ValueError as error:
        raise PerfwatchError(f"--{role}-args: {str(error).lower()}") from None
    return Variant(settings, _variables(f"--{role}-env", env or []), arguments)


def _variables(flag: str, assignments: list[str]) -> dict[str, str]:
    from perfwatch.measure.builds.sides import COMPILE_CACHES

    if len(assignments) > MOST_VARIABLES:
        raise PerfwatchError(f"{flag}: give at most {MOST_VARIABLES}")
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not re.fullmatch(r"[A-Za-z_]\w{0,199}", name, re.ASCII):
            raise PerfwatchError(f"{flag}: write it as NAME=VALUE")  # not echoed, as it may be a secret
        if name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
            raise PerfwatchError(
                f"{flag}: both sides run on the same GPUs, so set {name} for perfwatch itself"
            )
        if name in COMPILE_CACHES or name.upper().startswith("PERFWATCH_"):
            raise PerfwatchError(f"{flag}: perfwatch sets {name} itself")
        variables[name] = value
    return variables

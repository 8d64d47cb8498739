"""The Action's inputs, which action.yml passes as PERFWATCH_INPUT_* variables."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, SecretStr, ValidationError

from perfwatch.errors import PerfwatchError, describe_problems
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig, Seconds, parse_pattern
from perfwatch.model.explanation import MOST_CASES
from perfwatch.model.job import MOST_PROFILED
from perfwatch.settings import Settings

PREFIX = "PERFWATCH_INPUT_"
_NOT_FOR_THE_AGENT = ("bench", "tags", "build", "gpu_hour_price", "time_limit")

Model = TypeVar("Model", bound=BaseModel)


def _check_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s@?#]+", url):  # it is shown in the comment
        raise ValueError("write a URL such as https://perfwatch.example.com, with no password or query")
    return url


class CommentInputs(BaseModel):
    """What it takes to say in the comment that another input is wrong."""

    github_token: SecretStr | None = None
    comment: bool = True
    name: str | None = Field(default=None, max_length=200)
    matrix: str = "null"  # the job's, as JSON


class Inputs(BaseModel):
    server: Annotated[str, AfterValidator(_check_url)] | None = None
    token: SecretStr | None = None
    project: str | None = None
    bench: str = ""
    tags: str = ""
    python: str | None = None
    build: str | None = None
    gpu_hour_price: str | None = None
    time_limit: Seconds | None = Field(default=None, gt=0)
    explain: int = Field(default=MOST_PROFILED, ge=0, le=MOST_CASES)
    explain_time_limit: Seconds = Field(default=600, gt=0, le=10**6)
    fail_on_regression: bool = False
    allow_forks: bool = False
    agent: bool = False
    working_directory: str = "."

    def settings(self) -> Settings:
        """The runner's, with the service that the inputs name."""
        settings = Settings(**self.model_dump(include={"server", "token"}, exclude_none=True))
        if self.token and not settings.server:
            raise PerfwatchError("the input token needs the input server, which is empty")
        return settings

    def check_for_agent(self) -> None:
        if unused := [name.replace("_", "-") for name in _NOT_FOR_THE_AGENT if getattr(self, name)]:
            raise PerfwatchError(
                f"the agent's jobs come from the service, so it takes no {', '.join(unused)}"
            )

    def selection(self) -> Selection:
        try:
            patterns = [parse_pattern(line.strip()) for line in self.bench.splitlines() if line.strip()]
        except ValueError as error:
            raise PerfwatchError(f"the input bench: {error}") from None
        return Selection(patterns, [tag.strip() for tag in re.split("[,\n]", self.tags) if tag.strip()])

    def flags(self) -> ProjectConfig:
        """They win over the repository's settings, as a command's flags do."""
        given = self.model_dump(include={"project", "python", "build", "gpu_hour_price"}, exclude_none=True)
        return read_inputs(ProjectConfig, given)


def given_inputs() -> dict[str, str]:
    """GitHub passes one that was left out as an empty string."""
    return {
        name.removeprefix(PREFIX).lower(): value.strip()
        for name, value in os.environ.items()
        if name.startswith(PREFIX) and value.strip()
    }


def read_inputs(model: type[Model], given: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = [{**each, "loc": [str(each["loc"][0]).replace("_", "-")]} for each in error.errors()]
        raise PerfwatchError(f"the input {describe_problems(problems)}") from None

"""A measured repository's settings: perfwatch.toml, [tool.perfwatch] or asv.conf.json."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Self

import json5
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator

from perfwatch.errors import PerfwatchError, describe_problems
from perfwatch.measure.builds.prebuilt import placeholders_in
from perfwatch.measure.globs import check_glob
from perfwatch.measure.repository import Revision
from perfwatch.measure.workers.wrappers import WRAPPER_VARIABLE
from perfwatch.model.fields import Document, Name, checked_pattern

LARGEST_FILE = 2**20
ASV_FILE = re.compile(r"([^/]*(asv|bench|perf|suite)[^/]*/)?asv\.conf\.json", re.IGNORECASE)
USUAL_SUITE_FOLDERS = ("benchmarks", "suites/benchmarks", "suites")
EVERY_CASE = "*"  # in place of a tag


def parse_share(value: Any) -> float:
    """Takes "2%" or 0.02. A bare 2 could be either of two things, so it is refused."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError(f'write it as "2%" or 0.02, not {value!r}') from None
    if not 0 <= number < float("inf"):
        raise ValueError(f"it must be zero or more, not {value!r}")
    if text.endswith("%"):
        return number / 100
    if number >= 1:
        raise ValueError(f'{text} would mean {number:.0%}; write "{text}%" for {text} percent')
    return number


def parse_seconds(value: Any) -> float:
    """Takes 90, "90s", "5m" or "1h"."""
    match = re.fullmatch(r"(\d+\.?\d*) *(s|sec|m|min|h)?", str(value).strip().lower())
    if match is None:
        raise ValueError(f'write it as seconds, or like "90s" or "5m", not {value!r}')
    return float(match[1]) * {"s": 1, "m": 60, "h": 3600}[(match[2] or "s")[0]]


def parse_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(checked_pattern(pattern))


def _inside_repository(path: str) -> str:
    if re.search(r"[\x01-\x1f]", path):  # in double quotes, "bench\tests" holds a tab
        raise ValueError(f"write {path!r} with forward slashes: a backslash starts an escape")
    path = posixpath.normpath(path.replace("\\", "/"))
    if path.startswith("/") or path.split("/")[0] == "..":
        raise ValueError(f"{path!r} must be a folder inside the repository, relative to its root")
    return path


def _input_pattern(pattern: str) -> str:
    if not pattern.removeprefix("!").strip("/ ") or ".." in pattern.removeprefix("!").split("/"):
        raise ValueError(f'write a path in the repository, such as "csrc/" or "!*.md", not {pattern!r}')
    return pattern


def _with_placeholders(template: str, *known: str) -> str:
    if unknown := sorted(placeholders_in(template).difference(known)):
        raise ValueError(f"{{{unknown[0]}}} stands for nothing; use {', '.join(f'{{{n}}}' for n in known)}")
    return template


def _wheel(template: str) -> str:
    if "sha" not in placeholders_in(_with_placeholders(template, "sha")):
        raise ValueError("it must hold {sha}, or every commit would be measured with the same wheel")
    if not template.partition("?")[0].endswith(".whl"):
        raise ValueError("it must be the path or the address of a file that ends in .whl")
    return template


def _wrapper(template: str) -> str:
    if not shlex.split(template):
        raise ValueError("it must be a command")
    return _with_placeholders(template, "sha", "cache", "tmp", "uid", "gid")


Share = Annotated[float, BeforeValidator(parse_share)]
Seconds = Annotated[float, BeforeValidator(parse_seconds)]
Folder = Annotated[Name, AfterValidator(_inside_repository)]
Command = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Variable = Annotated[str, Field(pattern=r"^[^=\x00]+$")]
Tags = Annotated[list[Name], BeforeValidator(lambda tags: [tags] if isinstance(tags, str) else tags)]


class CaseSettings(Document):
    match: Annotated[re.Pattern[str], BeforeValidator(lambda pattern: parse_pattern(str(pattern)))]
    threshold: Share | None = None
    tolerance: Share | None = None


class PullRequestSettings(Document):
    tags: Tags = [EVERY_CASE]
    paths: dict[Annotated[Name, AfterValidator(check_glob)], Tags] = {}
    labels: dict[Name, Tags] = Field(default={}, max_length=200)
    time_limit: Seconds | None = Field(default=None, gt=0)

    @field_validator("labels")
    @classmethod
    def _without_case(cls, labels: dict[str, list[str]]) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for label, tags in labels.items():
            folded.setdefault(label.casefold(), []).extend(tags)
        return folded


class ProjectConfig(Document):
    """docs/api.md describes each key."""

    project: Name | None = None
    benchmark_dir: Folder | None = None
    paths: list[Folder] | None = None
    build: Command | None = None
    build_inputs: list[Annotated[Name, AfterValidator(_input_pattern)]] | None = None
    build_timeout: Seconds = Field(default=3600, gt=0)
    wheel: Annotated[Command, AfterValidator(_wheel)] | None = None
    wrapper: Annotated[Command, AfterValidator(_wrapper)] | None = None
    python: Name | None = None
    env: dict[Variable, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}
    preload: list[Name] | None = None
    share_processes: bool | None = None
    timeout: Seconds = Field(default=60, gt=0)
    budget: Seconds = 90
    gpu_hour_price: float | None = Field(default=None, gt=0, le=1e6)
    threshold: Share | None = None
    tolerance: Share | None = None
    cases: list[CaseSettings] = []
    pull_requests: PullRequestSettings = PullRequestSettings()

    @field_validator("env")
    @classmethod
    def _leaves_ours_alone(cls, env: dict[str, str]) -> dict[str, str]:
        if WRAPPER_VARIABLE in env:
            raise ValueError(f"perfwatch sets {WRAPPER_VARIABLE} itself; use the key `wrapper`")
        return env

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.build and self.wheel:
            raise ValueError("set build or wheel, not both")
        return self

    def over(self, fallback: "ProjectConfig") -> "ProjectConfig":
        """These settings, with `fallback`'s for the keys that they leave out."""
        own = {key: getattr(self, key) for key in self.model_fields_set}
        displaced = {"wheel": None} if self.build else {"build": None} if self.wheel else {}
        return fallback.model_copy(update=displaced | own)

    @property
    def is_in_image(self) -> bool:
        """The wrapper's image holds the commit's code, as opposed to being only a place to run it."""
        return "sha" in placeholders_in(self.wrapper or "") and not (self.build or self.wheel)

    def only(self, keys: set[str]) -> "ProjectConfig":
        return ProjectConfig().model_copy(
            update={key: getattr(self, key) for key in self.model_fields_set & keys}
        )

    @property
    def suite_candidates(self) -> tuple[str, ...]:
        return (self.benchmark_dir,) if self.benchmark_dir else USUAL_SUITE_FOLDERS

    def suite_folder(self, revision: Revision) -> str | None:
        for folder in self.suite_candidates:
            if any(name.startswith(f"{folder}/") and name.endswith(".py") for name in revision.files):
                return folder
        return None


def config_of_revision(revision: Revision) -> ProjectConfig:
    return _load(revision.files, revision.read, f" at {revision.short}")


def config_of_folder(root: Path) -> ProjectConfig:
    """From the files on disk, committed or not."""
    paths = [*root.glob("*.*"), *root.glob("*/asv.conf.json")]
    names = [path.relative_to(root).as_posix() for path in paths if path.is_file()]
    return _load(names, lambda name: (root / name).read_bytes(), "")


def _load(files: Collection[str], read: Callable[[str], bytes], where: str) -> ProjectConfig:
    """perfwatch's own settings, on top of what asv's say about the suite."""

    def settings_in(name: str, parse: Callable[[str], Any]) -> ProjectConfig:
        content = read(name)
        try:
            if len(content) > LARGEST_FILE:
                raise ValueError("it is larger than 1 MiB")
            text = content.decode(json.detect_encoding(content))  # PowerShell's > writes UTF-16
            return ProjectConfig.model_validate(parse(re.sub(r"\r\n?", "\n", text)))
        except ValidationError as error:
            raise PerfwatchError(f"{name}{where}: {describe_problems(error.errors())}") from None
        except UnicodeDecodeError:
            raise PerfwatchError(f"{name}{where}: save it as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise PerfwatchError(f"{name}{where}: {error}") from None

    config = ProjectConfig()
    asv_files = [name for name in files if ASV_FILE.fullmatch(name)]
    if asv_files:
        nearest = min(asv_files, key=lambda name: (name.count("/"), name))
        config = settings_in(nearest, lambda text: _from_asv(text, posixpath.dirname(nearest)))
    for usual, parse in (("pyproject.toml", _from_pyproject), ("perfwatch.toml", _from_toml)):
        # Windows and macOS find it in any letter case, so an agent on Linux must too.
        if spellings := [name for name in files if name.lower() == usual]:
            config = settings_in(usual if usual in spellings else min(spellings), parse).over(config)
    return config


def _from_pyproject(text: str) -> Any:
    tools = tomllib.loads(text).get("tool")
    return _tidy_keys(tools.get("perfwatch", {})) if isinstance(tools, dict) else {}


def _from_toml(text: str) -> Any:
    table = tomllib.loads(text)
    return _from_pyproject(text) if set(table) == {"tool"} else _tidy_keys(table)


def _tidy_keys(table: Any) -> Any:
    """`GPU-hour-price` is `gpu_hour_price`."""
    if not isinstance(table, dict):
        return table
    tidy = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(tidy) < len(table):
        raise ValueError("a key is given twice, in two spellings")
    if isinstance(tidy.get("cases"), list):
        tidy["cases"] = [_tidy_keys(entry) for entry in tidy["cases"]]
    if "pull_requests" in tidy:
        tidy["pull_requests"] = _tidy_keys(tidy["pull_requests"])
    return tidy


def _from_asv(text: str, folder: str) -> dict[str, Any]:
    """asv's environments and build commands are not carried over; `build` and `python` replace them."""
    asv = json5.loads(text)
    if not isinstance(asv, dict):
        raise ValueError("it must hold one JSON object")
    settings: dict[str, Any] = {
        "benchmark_dir": posixpath.join(folder, str(asv.get("benchmark_dir") or "benchmarks"))
    }
    if asv.get("default_benchmark_timeout"):
        settings["timeout"] = asv["default_benchmark_timeout"]
    if asv.get("repo_subdir"):
        settings["paths"] = [asv["repo_subdir"], f"{asv['repo_subdir']}/src"]
    return settings

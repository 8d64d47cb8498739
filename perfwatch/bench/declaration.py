"""The options that a benchmark may declare, and what they must be."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from perfwatch.bench.failures import CaseError
from perfwatch.bench.needs import Needs
from perfwatch.bench.servers.launch import Launch
from perfwatch.bench.servers.responses import LATENCY_METRICS, Slo

if TYPE_CHECKING:
    from typing import TypeAlias

    # A callable gets the benchmark's own arguments, self included, once set-up has run.
    Amount: TypeAlias = float | Callable[..., float]
    # A callable gets a case's parameters.
    Tags: TypeAlias = Sequence[str] | Callable[..., Sequence[str]]
    Words: TypeAlias = Sequence[object] | Callable[..., Sequence[object]]
    Variables: TypeAlias = Mapping[str, object] | Callable[..., Mapping[str, object]]

PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "fp8", "int8")
LINKS = ("memory", "pcie", "nvlink")


@dataclass(frozen=True)
class Metric:
    """One entry of the dict that a benchmark returns."""

    unit: str
    better: Literal["lower", "higher", "by unit"] | None = "by unit"
    gating: bool = False

    def __post_init__(self) -> None:
        if self.better == "by unit":
            object.__setattr__(self, "better", "higher" if str(self.unit).endswith("/s") else "lower")
        if self.better not in ("lower", "higher", None):
            raise ValueError(f"better must be 'lower', 'higher' or None, not {self.better!r}")


SERVING_METRICS = dict.fromkeys(LATENCY_METRICS, Metric("s")) | {"goodput": Metric("requests/s")}
SERVER_METRICS = {
    "throughput": Metric("tokens/s", gating=True),
    # These two gate since dropping requests, or cutting them short, makes a server look faster.
    "success_rate": Metric("share", "higher", gating=True),
    "output_length": Metric("tokens", "higher", gating=True),
    "prompt_length": Metric("tokens", None),
    "failed_requests": Metric("requests"),
    "startup_time": Metric("s"),
    "time": Metric("s"),
    "request_rate": Metric("requests/s"),
    **SERVING_METRICS,
}


class Options(TypedDict, total=False):
    flops: Amount
    bytes: Amount
    tokens: Amount
    requests: Amount
    precision: str | Callable[..., str]
    link: Literal["memory", "pcie", "nvlink"]
    metrics: Mapping[str, Metric]
    values: Callable[..., Mapping[str, float]]
    slo: Slo
    gate: Sequence[str]
    better: Literal["lower", "higher"]
    reference: Callable[..., Any]
    max_error: float
    check: Callable[..., Any]
    tags: Tags
    needs: Needs
    threshold: float
    tolerance: float
    energy: bool
    copies: int
    cache: Literal["cold", "warm"]


class CommandOptions(TypedDict, total=False):
    name: str
    unit: str
    better: Literal["lower", "higher"]
    file: str
    gate: Sequence[str]
    timeout: float
    tags: Tags
    needs: Needs
    threshold: float
    tolerance: float


class ServerOptions(TypedDict, total=False):
    env: Variables
    health: str
    start_timeout: float
    profile: Words
    slo: Slo
    gate: Sequence[str]
    timeout: float
    tags: Tags
    needs: Needs
    threshold: float
    tolerance: float


@dataclass(frozen=True)
class Server:
    """The options that only a server's benchmark has."""

    command: Words
    env: Variables = field(default_factory=dict)
    health: str = "/health"
    start_timeout: float = 900
    profile: Words = ()
    gate: Sequence[str] = ()
    timeout: float | None = None

    def __post_init__(self) -> None:
        gates = [name for name, metric in SERVER_METRICS.items() if metric.better]
        if not isinstance(self.gate, (list, tuple)) or not all(name in gates for name in self.gate):
            raise ValueError(f"gate must be a list from {', '.join(gates)}; not {self.gate!r}")
        _check_seconds("start_timeout", self.start_timeout)
        if self.timeout is not None:
            _check_seconds("timeout", self.timeout)
        if not any(map(callable, (self.command, self.env, self.profile))):
            self.launch(())

    def launch(self, parameters: Sequence[Any]) -> Launch:
        def given(name: str) -> Any:
            option = getattr(self, name)
            return call_option(name, option, *parameters) if callable(option) else option

        return Launch.checked(given("command"), given("env"), self.health, given("profile"))


@dataclass(frozen=True)
class Command:
    """The options that only a wrapped command has."""

    name: str | None = None
    unit: str | None = None
    file: str | None = None
    gate: Sequence[str] = ()
    timeout: float | None = None

    def __post_init__(self) -> None:
        for option, text in (("name", self.name), ("unit", self.unit), ("file", self.file)):
            if text is not None and not (isinstance(text, str) and text.strip()):
                raise ValueError(f"{option} must be text, not {text!r}")
        if not isinstance(self.gate, (list, tuple)) or not all(isinstance(each, str) for each in self.gate):
            raise ValueError(f"gate must be a list of metrics' names, not {self.gate!r}")
        if self.timeout is not None:
            _check_seconds("timeout", self.timeout)


def _check_seconds(option: str, seconds: object) -> None:
    if not (isinstance(seconds, (int, float)) and seconds > 0):
        raise ValueError(f"{option} must be a number of seconds, not {seconds!r}")


@dataclass(frozen=True)
class Declaration:
    style: Literal["plain", "kernel", "end_to_end"] = "plain"
    flops: Amount | None = None
    bytes: Amount | None = None
    tokens: Amount | None = None
    requests: Amount | None = None
    precision: str | Callable[..., str] = "bf16"
    link: Literal["memory", "pcie", "nvlink"] = "memory"
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    values: Callable[..., Mapping[str, float]] | None = None
    slo: Slo | None = None  # a benchmark that has one returns its responses
    gate: Sequence[str] = ()
    better: Literal["lower", "higher"] | None = None
    reference: Callable[..., Any] | None = None
    max_error: float = 1e-2  # what bf16 arithmetic stays within
    check: Callable[..., Any] | None = None
    tags: Tags = ()
    needs: Needs | None = None
    threshold: float | None = None
    tolerance: float | None = None
    energy: bool = False
    copies: int = 1
    cache: Literal["cold", "warm"] = "cold"
    command: Command | None = None
    server: Server | None = None

    def __post_init__(self) -> None:
        if self.cache not in ("cold", "warm"):
            raise ValueError(f"cache must be 'cold' or 'warm', not {self.cache!r}")
        if self.better not in ("lower", "higher", None):
            raise ValueError(f"better must be 'lower' or 'higher', not {self.better!r}")
        if not callable(self.precision) and self.precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")
        if self.link not in LINKS:
            raise ValueError(f"link must be one of {', '.join(LINKS)}, not {self.link!r}")
        if not isinstance(self.slo, (Slo, type(None))):
            raise ValueError("slo must be a bench.Slo(...)")
        if isinstance(self.gate, str) or not set(self.gate) <= set(SERVING_METRICS):
            raise ValueError(f"gate must be a list from {', '.join(SERVING_METRICS)}; not {self.gate!r}")
        if not isinstance(self.copies, int) or self.copies < 1:
            raise ValueError(f"copies must be a whole number from 1, not {self.copies!r}")
        if isinstance(self.tags, str):
            raise ValueError(f"tags must be a list, such as [{self.tags!r}]")
        if not isinstance(self.needs, (Needs, type(None))):
            raise ValueError("needs must be a bench.Needs(...)")
        if not all(isinstance(metric, Metric) for metric in self.metrics.values()):
            raise ValueError("metrics must map each name to a bench.Metric(...)")
        for name, share in (("threshold", self.threshold), ("tolerance", self.tolerance)):
            if share is not None and not (isinstance(share, (int, float)) and 0 <= share < 1):
                raise ValueError(f"{name} must be a share, such as 0.02 for 2%, not {share!r}")

    @property
    def starts_a_program(self) -> bool:
        return bool(self.command or self.server)

    @property
    def all_metrics(self) -> dict[str, Metric]:
        if self.server:
            gate = {*self.gate, *self.server.gate}
            return {name: replace(m, gating=m.gating or name in gate) for name, m in SERVER_METRICS.items()}
        served = {name: replace(each, gating=name in self.gate) for name, each in SERVING_METRICS.items()}
        return {**(served if self.slo else {}), **self.metrics}

    def conflict(self, kind: str) -> str | None:
        """Options that do not go together. It takes a class's and its method's to tell."""
        if self.server and (self.command or self.metrics):
            return "a server's benchmark can have no command or metrics of its own"
        if self.server:
            return (
                None if kind == "track" else "a server's benchmark must have a name that starts with track_"
            )
        if self.command and kind != "track":
            return "a command's name must start with track_"
        if self.slo and kind != "time":
            return "a serving benchmark's name must start with time_"
        if self.gate and not self.slo:
            return "gate is for bench.serving; give any other metric gating=True"
        if self.slo and (taken := sorted(set(self.metrics) & set(SERVING_METRICS))):
            return f"perfwatch measures {taken[0]} itself; to make it gate, write gate={taken[:1]}"
        if self.slo and self.metrics and not self.values:
            return "it returns its responses, so its own metrics need a function as values"
        if self.values and not self.metrics:
            return "values needs metrics, to name what it returns"
        return None

    def tags_of(self, parameters: Sequence[Any]) -> list[str]:
        tags = call_option("tags", self.tags, *parameters) if callable(self.tags) else self.tags
        if not isinstance(tags, (list, tuple, set, frozenset)):
            raise ValueError(f"a function given as tags must return a list, not {tags!r:.60}")
        return list(tags)


def call_option(option: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Python's own error for a wrong signature would name only `<lambda>`."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        given = ", ".join(type(argument).__name__ for argument in arguments) or "no arguments"
        raise CaseError(f"the function given as {option} must take ({given})") from None
    except ValueError:  # a built-in with no signature
        pass
    return function(*arguments)

"""Decorators that say what asv has no words for. Under `asv run` they leave a valid asv benchmark."""

from __future__ import annotations

import functools
import inspect
import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from perfwatch.bench import cuda
from perfwatch.bench.declaration import Command, CommandOptions, Declaration, Options, Server, ServerOptions
from perfwatch.bench.servers.responses import Slo

if TYPE_CHECKING:
    from typing import Unpack

    from perfwatch.bench.declaration import Words

Target = TypeVar("Target", bound=Callable[..., Any])

ATTRIBUTE = "_perfwatch"
IN_TRIAL_VARIABLE = "PERFWATCH_TRIAL"
KERNEL_COPIES = 8  # cuts the spread between processes to a third on an H100


def kernel(**options: Unpack[Options]) -> Callable[[Target], Target]:
    """A `time_*` benchmark of GPU work: device time, without launch gaps, over several input copies."""
    return _decorator({"style": "kernel", "copies": KERNEL_COPIES, **options})


def end_to_end(**options: Unpack[Options]) -> Callable[[Target], Target]:
    """A `time_*` benchmark of whole requests: wall time, and energy for each request."""
    return _decorator({"style": "end_to_end", "energy": True, **options})


def serving(**options: Unpack[Options]) -> Callable[[Target], Target]:
    """An `end_to_end` benchmark that returns a `Response` for each request: adds latencies and goodput."""
    return _decorator({"style": "end_to_end", "energy": True, "slo": Slo(), **options})


def command(**options: Unpack[CommandOptions]) -> Callable[[Target], Target]:
    """A `track_*` benchmark that returns a command line. Its cases are those that the command writes.

    They are read from the path that replaces "{output}" in it, or else from its standard output.
    """
    _refuse_unknown(options, CommandOptions.__annotations__, CommandOptions)
    given: dict[str, Any] = dict(options)
    own = {name: given.pop(name) for name in Command.__dataclass_fields__ if name in given}
    return _decorator({**given, "command": Command(**own)})


def server(command: Words, **options: Unpack[ServerOptions]) -> Callable[[Target], Target]:
    """A `track_*` benchmark that returns a `Load`, for the OpenAI-compatible server that `command` starts.

    "{port}" in the command is replaced by a free port on loopback.
    """
    if callable(command) and getattr(command, "__name__", "").startswith("track_"):
        raise TypeError('bench.server needs a command, as in @bench.server(["serve", "--port", "{port}"])')
    _refuse_unknown(options, ServerOptions.__annotations__, ServerOptions)
    given: dict[str, Any] = dict(options)
    own = {name: given.pop(name) for name in Server.__dataclass_fields__ if name in given}
    return _decorator({**given, "server": Server(command, **own)})


def case(**options: Unpack[Options]) -> Callable[[Target], Target]:
    """Options for any benchmark, or for all of a class, leaving it measured the way asv defines it."""
    return _decorator(dict(options))


def declaration_of(function: Callable[..., Any]) -> Declaration:
    """A method's options override its class's, except that tags add up."""
    inherited = getattr(getattr(function, "__self__", None), ATTRIBUTE, {})
    own = getattr(function, ATTRIBUTE, {})

    def tags(*parameters: Any) -> list[str]:
        return [tag for options in (inherited, own) for tag in Declaration(**options).tags_of(parameters)]

    return replace(Declaration(**{**inherited, **own}), tags=tags)


def _refuse_unknown(options: Iterable[str], known: Iterable[str], documented: type) -> None:
    unknown = sorted(set(options) - set(known))
    if unknown:
        raise TypeError(f"unknown option {unknown[0]!r}; choose from {', '.join(documented.__annotations__)}")


def _decorator(options: dict[str, Any]) -> Callable[[Target], Target]:
    _refuse_unknown(options, Declaration.__dataclass_fields__, Options)
    declared = Declaration(**options)  # a bad option is reported at the decorator's line

    def decorate(target: Any) -> Any:
        if declared.starts_a_program and inspect.isclass(target):
            name = "command" if declared.command else "server"
            raise TypeError(f"bench.{name} is for a function or a method; for a class, use bench.case")
        setattr(target, ATTRIBUTE, {**getattr(target, ATTRIBUTE, {}), **options})
        return target if os.environ.get(IN_TRIAL_VARIABLE) else _adapt_to_asv(target, declared)

    return decorate


def _adapt_to_asv(target: Any, declared: Declaration) -> Any:
    if declared.starts_a_program:  # asv has no tree to run it in, and reads NaN as a skip
        return functools.wraps(target)(lambda *_: math.nan)
    is_class = inspect.isclass(target)
    if declared.needs and declared.needs.unmet():
        if is_class:
            target.setup = _skip
        else:
            target.skip_benchmark = True
    if declared.style != "plain":
        target.timer = staticmethod(_synchronized_clock) if is_class else _synchronized_clock
    if is_class or not declared.metrics or not target.__name__.lower().startswith("track"):
        return target

    name, metric = next(iter(declared.metrics.items()))  # asv stores one number

    @functools.wraps(target)
    def first_metric(*arguments: Any) -> Any:
        return target(*arguments)[name]

    first_metric.__dict__["unit"] = metric.unit
    return first_metric


def _skip(*_: object) -> None:
    raise NotImplementedError("this machine lacks the hardware")


def _synchronized_clock() -> float:
    cuda.synchronize()
    return time.perf_counter()

"""The only module that knows asv_runner's objects, private attributes included."""

from __future__ import annotations

import importlib
import itertools
import pkgutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv_runner import discovery
from asv_runner.benchmarks.mark import SkipNotImplemented

from perfwatch.bench.declare import declaration_of
from perfwatch.bench.labels import labels_of

_KINDS = {
    "TimeBenchmark": "time",
    "TimerawBenchmark": "timeraw",
    "MemBenchmark": "mem",
    "PeakMemBenchmark": "peakmem",
}


class SkippedError(Exception):
    """The case cannot run here, and that is no fault."""


SKIPS = (SkippedError, SkipNotImplemented)


def module_names(package: str, folder: Path) -> Iterator[str]:
    """Every module of the suite, a package after its contents, without importing any."""
    for module in pkgutil.iter_modules([str(folder)]):
        name = f"{package}.{module.name}"
        yield from module_names(name, folder / module.name) if module.ispkg else [name]
    yield package


def benchmarks_in(module: str) -> Iterator[AsvBenchmark]:
    """Each call makes new instances of the benchmark classes."""
    # asv would go on to a package's submodules, one of which may be unable to survive its import.
    discovery.disc_modules = lambda name, **_: [importlib.import_module(name)]
    return map(AsvBenchmark, discovery.disc_benchmarks(module))


class AsvBenchmark:
    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self.name: str = inner.name
        self.function: Callable[..., Any] = inner.func
        self.declaration = declaration_of(inner.func)
        self.kind = _KINDS.get(type(inner).__name__, "track")
        self.unit = str(inner.unit)
        self.timeout: float | None = inner.timeout
        self.cache_key: str | None = inner.setup_cache_key
        self.cache_timeout: float | None = inner.setup_cache_timeout

    def attribute(self, name: str) -> Any:
        """As asv looks it up: on the function, then its class, then its module."""
        values = (getattr(source, name, None) for source in self._inner._attr_sources)
        return next((value for value in values if value is not None), None)

    @property
    def version(self) -> str | None:
        """Only a declared one. asv's default, a hash of the source, changes with every comment."""
        declared = self.attribute("version")
        return str(declared) if isinstance(declared, (str, int, float)) else None

    @property
    def clock(self) -> Callable[[], float]:
        clock: Callable[[], float] = getattr(self._inner, "timer", time.perf_counter)
        return clock

    @property
    def arguments(self) -> tuple[Any, ...]:
        return tuple(self._inner._build_params())

    @property
    def case_parameters(self) -> tuple[Any, ...]:
        """The selected case's: its arguments, less what setup_cache returned."""
        return tuple(self._inner._current_params)

    @property
    def has_setup(self) -> bool:
        return bool(self._inner._setups)

    @property
    def parameters(self) -> list[tuple[Any, ...]]:
        """Each case's, in the order of `combinations`."""
        return list(itertools.product(*self._inner._params))

    def combinations(self, portable: Callable[[str], str]) -> list[dict[str, str]]:
        """Labels for each case's parameters, the same whichever tree they come from."""
        axes = [labels_of(values, portable) for values in self._inner._params]
        return [dict(zip(self._inner.param_names, labels)) for labels in itertools.product(*axes)]

    def select(self, index: int, cache: object) -> None:
        self._inner.set_param_idx(index)
        self._inner.set_cache(cache)

    def build_cache(self) -> object:
        try:
            return self._inner.do_setup_cache()
        except NotImplementedError as skip:
            raise SkippedError(str(skip) or "setup_cache raised NotImplementedError") from skip

    def set_up(self) -> None:
        # do_setup() would print the reason for a skip and drop it.
        if tuple(self._inner._current_params) in self._inner._skip_tuples:
            raise SkippedError("listed in skip_params")
        try:
            for setup in self._inner._setups:
                setup(*self.arguments)
        except NotImplementedError as skip:
            raise SkippedError(str(skip) or "setup raised NotImplementedError") from skip
        if self.kind in ("time", "timeraw"):
            self._inner._load_vars()  # set-up may have set `number` or `timer`

    def tear_down(self) -> None:
        self._inner.do_teardown()

    def run(self) -> Any:
        """The value of a track, mem or peakmem benchmark."""
        return self._inner.do_run()

    def time_in_new_interpreter(self) -> float:
        number = max(1, self._inner.number)
        return float(self._inner._get_timer(*self.arguments).timeit(number)) / number

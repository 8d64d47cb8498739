"""Lists a suite's cases. A module that cannot be imported costs only its own."""

from __future__ import annotations

import importlib
from typing import Any

from perfwatch.bench.asv_adapter import AsvBenchmark, benchmarks_in, module_names
from perfwatch.bench.failures import describe_exception
from perfwatch.bench.imports import Layout

MOST_CASES = 10_000


def discover(layout: Layout) -> dict[str, Any]:
    found: dict[str, list[dict[str, Any]]] = {}
    broken: dict[str, str] = {}
    for module in module_names(layout.package, layout.suite):
        try:
            importlib.import_module(module)
            for benchmark in benchmarks_in(module):
                if benchmark.name not in found:
                    found[benchmark.name] = _cases_of(benchmark, module, layout)
        except (Exception, SystemExit) as error:
            broken[module] = describe_exception(error, layout)
    cases = [case for cases in found.values() for case in cases]
    if len(cases) > MOST_CASES:
        raise ValueError(f"the suite has {len(cases):,} cases; the limit is {MOST_CASES:,}")
    return {"cases": cases, "broken": broken}


def _cases_of(benchmark: AsvBenchmark, module: str, layout: Layout) -> list[dict[str, Any]]:
    declared = benchmark.declaration
    common = {
        "benchmark": benchmark.name,
        "module": module,
        "kind": benchmark.kind,
        "style": declared.style if benchmark.kind == "time" else "plain",
        "unit": benchmark.unit,
        "better": declared.better,
        "metrics": {name: vars(metric) for name, metric in declared.metrics.items()},
        "has_tokens": declared.tokens is not None,
        "energy": declared.energy and benchmark.kind == "time",
        "gpus": declared.needs.gpus if declared.needs else 0,
        "tags": list(declared.tags),
        "threshold": declared.threshold,
        "tolerance": declared.tolerance,
        "timeout": benchmark.timeout,
        "cache_key": benchmark.cache_key,
        "cache_timeout": benchmark.cache_timeout,
        "version": benchmark.version,
    }
    return [{**common, "params": params} for params in benchmark.combinations(layout.portable)]

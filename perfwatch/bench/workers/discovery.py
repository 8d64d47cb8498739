"""Describes the cases that a module of the suite defines."""

from __future__ import annotations

from typing import Any

from perfwatch.bench.failures import CaseError
from perfwatch.bench.needs import Needs
from perfwatch.bench.workers.asv_adapter import AsvBenchmark, benchmarks_in
from perfwatch.bench.workers.imports import Layout


def cases_in(module: str, layout: Layout) -> list[dict[str, Any]]:
    return [case for benchmark in benchmarks_in(module) for case in _cases_of(benchmark, module, layout)]


def _cases_of(benchmark: AsvBenchmark, module: str, layout: Layout) -> list[dict[str, Any]]:
    declared = benchmark.declaration
    if conflict := declared.conflict(benchmark.kind):
        raise CaseError(f"{benchmark.name}: {conflict}")
    common = {
        "benchmark": benchmark.name,
        "module": module,
        "kind": benchmark.kind,
        "style": declared.style if benchmark.kind == "time" else "plain",
        "unit": benchmark.unit,
        "better": declared.better,
        "metrics": {name: vars(metric) for name, metric in declared.all_metrics.items()},
        "has_tokens": declared.tokens is not None or declared.slo is not None,
        "energy": declared.energy and benchmark.kind == "time",
        "gpus": declared.needs.gpus if declared.needs else 0,
        "threshold": declared.threshold,
        "tolerance": declared.tolerance,
        "timeout": benchmark.timeout,
        "cache_key": benchmark.cache_key,
        "cache_timeout": benchmark.cache_timeout,
        "version": benchmark.version,
    }
    if command := declared.command:
        needs = declared.needs or Needs()
        options = {**vars(command), "capability": needs.capability, "memory_gb": needs.memory_gb}
        common |= {"timeout": options.pop("timeout") or benchmark.timeout, "command": options}
    if server := declared.server:
        common |= {"timeout": server.timeout or benchmark.timeout, "energy": True}

    def served(parameters: tuple[Any, ...]) -> dict[str, Any] | None:
        if not server:
            return None
        needs = declared.needs or Needs()
        return {
            "launch": server.launch(parameters).digest(layout.portable),
            "start_timeout": server.start_timeout,
            "capability": needs.capability,
            "memory_gb": needs.memory_gb,
        }

    return [
        {**common, "params": labels, "tags": declared.tags_of(parameters), "server": served(parameters)}
        for labels, parameters in zip(benchmark.combinations(layout.portable), benchmark.parameters)
    ]

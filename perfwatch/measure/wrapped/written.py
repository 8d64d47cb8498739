"""Reads the cases that one execution of a wrapped command wrote."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import ValidationError

from perfwatch.errors import InvalidError, describe_problems
from perfwatch.formats.draft import Given
from perfwatch.formats.source import Source
from perfwatch.measure.cases import Case, DeclaredMetric, Wrapped
from perfwatch.measure.trials.metrics import Metric, Readings, condensed
from perfwatch.measure.trials.plan import MOST_ROUNDS, MOST_SAMPLES_PER_TURN
from perfwatch.model.fields import CaseKey, case_key, case_name
from perfwatch.model.run import Result, Status

# With these, the run document of a command's 32 trials is small enough to be uploaded.
MOST_RESULTS = 5_000
MOST_SAMPLES = 20_000
MOST_SAMPLES_OF_ONE = MOST_ROUNDS * MOST_SAMPLES_PER_TURN


@dataclass(frozen=True)
class Written:
    case: Case
    readings: Readings = field(default_factory=dict)
    unavailable: dict[Metric, str] = field(default_factory=dict)
    status: Status = "ok"
    reason: str = ""


def read_cases(source: Source, command: Case, options: Wrapped) -> dict[CaseKey, Written]:
    """Named as `perfwatch import` names them, with the command's parameters added. Raises InvalidError."""
    given = Given(name=options.name or command.benchmark, unit=options.unit, better=command.better)
    source.fallback_unit = options.unit
    results = _results_in(source, given)
    by_case: dict[CaseKey, list[Result]] = defaultdict(list)
    for result in results:
        result.params = _with_parameters(command, result)
        result.gating = result.gating or result.metric in options.gate
        by_case[case_key(result.benchmark, result.params)].append(result)
    most_samples = min(MOST_SAMPLES_OF_ONE, MOST_SAMPLES // len(results))
    return {key: _written(own, command, options, most_samples) for key, own in by_case.items()}


def outweighed_failures(source: Source) -> list[str]:
    """Of a source that has been read: what failed in it, where the rest may still have given a value."""
    return [what for what, count in source.left_out.items() if count and "failed" in what]


def is_same_value(one: str, other: str) -> bool:
    """A tool that is given 8 may write 8.0."""
    try:
        return one == other or float(one) == float(other)
    except ValueError:
        return False


def _results_in(source: Source, given: Given) -> list[Result]:
    # Importing every format would slow the start of all the suites that wrap nothing.
    from perfwatch.formats.catalogue import drafts_of, format_of

    try:
        its_format = format_of(source)
        drafts = list(drafts_of(source, its_format))
        if len({(each.commit, each.accelerator, each.testbed_name) for each in drafts}) > 1:
            raise InvalidError("it holds the results of several commits or GPUs; have the command use one")
        if sum(map(len, drafts)) > MOST_RESULTS:
            raise InvalidError(f"it holds more than {MOST_RESULTS:,} results; have the command run fewer")
        results = [result for draft in drafts for result in draft.results(its_format.name, given)]
    except InvalidError as error:  # it names the flags of `perfwatch import`
        raise InvalidError(re.sub(r"--(name|unit|better)\b", r"bench.command(\1=...)", str(error))) from None
    if not results:
        raise InvalidError("it holds no results")
    return results


def _with_parameters(command: Case, result: Result) -> dict[str, str]:
    for name, value in command.params.items():
        if not is_same_value(value, result.params.get(name, value)):
            case = case_name(result.benchmark, result.params)
            raise InvalidError(
                f"it holds {case}, where the benchmark's {name} is {value}; rename that parameter"
            )
    return command.params | result.params


def _written(results: list[Result], command: Case, options: Wrapped, most_samples: int) -> Written:
    written = Written(_case_of(results, command))
    measured = [result for result in results if result.status == "ok"]
    failed = [result for result in results if result.status == "failed"]
    if failed or not measured:
        ended = (failed or results)[0]
        return replace(written, status=ended.status, reason=ended.reason or "the tool gave no reason")

    # Whatever one process repeated is still one observation.
    samples: dict[Metric, list[float]] = defaultdict(list)
    for result in measured:
        samples[_metric_of(result)] += [sample for trial in result.trials for sample in trial]
    for metric, values in samples.items():
        written.readings[metric] = condensed(np.array([values]), most_samples)
    for result in results:
        if result.status != "ok":
            written.unavailable[_metric_of(result)] = result.reason or "the tool gave no value"
    for name in sorted(set(options.gate) - {result.metric for result in results}):
        written.unavailable[Metric(name, "unit", None, gating=True)] = "the command did not write it"
    return written


def _metric_of(result: Result) -> Metric:
    return Metric(result.metric, result.unit or "unit", result.better, bool(result.gating), result.method)


def _case_of(results: list[Result], command: Case) -> Case:
    first = results[0]
    main = _metric_of(next((result for result in results if result.gating), first))
    try:
        return Case(
            benchmark=first.benchmark,
            params=first.params,
            module=command.module,
            kind="track",
            metrics={main.name: DeclaredMetric(unit=main.unit, better=main.better, gating=True)},
            tags=command.tags,
            version=command.version or first.version,
            written_by=command,
        )
    except ValidationError as error:
        raise InvalidError(f"{first.benchmark}: {describe_problems(error.errors())}") from None

"""Turns what was measured and judged into a comparison's rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from perfwatch.measure.trials.metrics import Metric, main_metric
from perfwatch.measure.trials.records import HEAD_CANNOT_RUN, CaseRecord
from perfwatch.model.comparison import RAN_ON_BASE, Row
from perfwatch.model.fields import storable
from perfwatch.model.verdict import Verdict


def row(
    record: CaseRecord, metric: Metric, verdict: Verdict, reason: str | None = None, **details: Any
) -> Row:
    gpus = record.case.declared.gpus
    return Row(
        benchmark=record.case.benchmark,
        params=record.case.params,
        metric=metric.name,
        verdict=verdict,
        unit=metric.unit,
        better=metric.better,
        gating=metric.gating,
        gpus=gpus if gpus > 1 and verdict is not Verdict.SKIPPED else None,
        method=metric.method,
        reason=reason and storable(reason),
        **details,
    )


def rows_of(record: CaseRecord, failed_before: bool) -> Iterator[Row]:
    base, head = record.sides["base"], record.sides["head"]
    main = main_metric(record.case)
    if head.status == "failed":
        yield row(record, main, Verdict.FAILED, head.reason, newly_failed=not failed_before)
    elif head.status == "skipped":
        ran_before = base.status == "ok" or base.reason == HEAD_CANNOT_RUN
        yield row(record, main, Verdict.SKIPPED, f"{head.reason}{RAN_ON_BASE * ran_before}")
    elif "unavailable" in (head.status, base.status):
        yield row(record, main, Verdict.INCONCLUSIVE, head.reason or base.reason)
    else:
        for metric in sorted(head.metrics, key=lambda metric: metric.name != main.name):
            yield _measured_row(record, metric)
        for metric, reason in record.unavailable.items():
            if metric not in head.metrics:
                yield row(record, metric, Verdict.UNAVAILABLE, reason)


def _measured_row(record: CaseRecord, metric: Metric) -> Row:
    base, head = record.sides["base"], record.sides["head"]
    if judgement := record.judgements.get(metric):
        if record.passing_failure and judgement.verdict is not Verdict.REGRESSION:
            reason = f"the head cannot pass, after this: {record.passing_failure}"
            judgement = replace(judgement, verdict=Verdict.INCONCLUSIVE, reason=reason)
        processes = sum(len(head_samples) for _, head_samples in record.paired_blocks(metric))
        return row(record, metric, **vars(judgement), **vars(record.limits), processes=processes)

    samples = [trial.readings[metric] for trial in head.trials if metric in trial.readings]
    value = float(np.median(np.concatenate(samples, axis=None)))
    if base.status != "ok":
        return row(
            record, metric, Verdict.NEW, f"on the base: {base.reason}", head=value, processes=len(samples)
        )
    if metric in record.unavailable:
        return row(record, metric, Verdict.UNAVAILABLE, record.unavailable[metric])
    methods = [other.method for other in base.metrics if other.name == metric.name and other != metric]
    reason = "the sides do not both have it"
    if methods:
        reason = f"the base was measured by another method, {methods[0]}"
    return row(record, metric, Verdict.INCONCLUSIVE, reason, head=value)

"""A run's results, with their series, samples and telemetry."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table, bindparam, insert, select, update

from perfwatch.errors import ConflictError
from perfwatch.model.fields import case_name
from perfwatch.model.run import Result, Run
from perfwatch.store.interning import batches, intern
from perfwatch.store.packing import pack, unpack
from perfwatch.store.tables import STATUSES, cases, definitions, results, samples, series, telemetry

_DEFINITION = ("unit", "better", "gating", "method", "version")


def save(connection: Connection, run: Run, project_id: int, testbed_id: int, run_id: int) -> None:
    identities = [{"benchmark": result.benchmark, "params": result.params} for result in run.results]
    case_ids = intern(connection, cases, project_id, identities)
    described = [{name: getattr(result, name) for name in _DEFINITION} for result in run.results]
    definition_ids = intern(connection, definitions, project_id, described)
    series_ids = _series_ids(connection, run, testbed_id, case_ids)

    rows: dict[Table, list[dict[str, Any]]] = {results: [], samples: [], telemetry: []}
    for result, series_id, definition_id in zip(run.results, series_ids, definition_ids, strict=True):
        key = {"run_id": run_id, "series_id": series_id}
        rows[results].append(key | {"definition_id": definition_id} | _summary(result))
        if result.trials:
            rows[samples].append(key | {"packed": pack(result.trials)})
        if result.telemetry:
            rows[telemetry].append(
                key | {"trials": [t.model_dump(exclude_defaults=True) for t in result.telemetry]}
            )
    for table, new in rows.items():
        if new:
            connection.execute(insert(table), new)


def load(connection: Connection, run_id: int) -> list[Result]:
    query = (
        select(
            results, series.c.metric, cases.c.benchmark, cases.c.params, samples.c.packed, telemetry.c.trials
        )
        .add_columns(*(definitions.c[name] for name in _DEFINITION))
        .select_from(
            results.join(series).join(cases).join(definitions, results.c.definition_id == definitions.c.id)
        )
        .outerjoin(samples)
        .outerjoin(telemetry)
        .where(results.c.run_id == run_id)
        .order_by(results.c.series_id)
    )
    copied = ("benchmark", "params", "metric", "reason", "rounds", *_DEFINITION)
    return [
        Result(
            **{name: row[name] for name in copied},
            status=STATUSES[row["status"]],
            trials=unpack(row["packed"]) if row["packed"] else [],
            telemetry=row["trials"] or [],
        )
        for row in connection.execute(query).mappings()
    ]


def _summary(result: Result) -> dict[str, Any]:
    medians = [statistics.median(trial) for trial in result.trials]
    return {
        "value": statistics.median(medians) if medians else None,
        "spread": float(np.std(medians, ddof=1)) if len(medians) > 1 else None,
        "trial_count": len(medians),
        "rounds": result.rounds,
        "status": STATUSES.index(result.status),
        "reason": result.reason,
    }


def _series_ids(connection: Connection, run: Run, testbed_id: int, case_ids: Sequence[int]) -> list[int]:
    found: dict[tuple[int, str], Any] = {}
    for batch in batches(sorted(set(case_ids))):
        query = select(series).where(series.c.testbed_id == testbed_id, series.c.case_id.in_(batch))
        found |= {(row.case_id, row.metric): row for row in connection.execute(query)}
    keys = [(case_id, result.metric) for case_id, result in zip(case_ids, run.results, strict=True)]
    if new := [
        {"testbed_id": testbed_id, "case_id": key[0], "metric": key[1]} for key in keys if key not in found
    ]:
        found |= {
            (row.case_id, row.metric): row
            for row in connection.execute(insert(series).returning(series), new)
        }

    # Only history decides what a series is measured in. A pull request may try another unit.
    firsts = []
    for position, (key, result) in enumerate(zip(keys, run.results, strict=True)):
        row = found[key]
        if not run.enters_history or result.status != "ok":
            continue
        if row.unit is None:
            firsts.append({"series_id": row.id, "new_unit": result.unit, "new_better": result.better})
        elif (row.unit, row.better) != (result.unit, result.better):
            field = "unit" if row.unit != result.unit else "better"
            name = case_name(result.benchmark, result.params)
            raise ConflictError(
                f"results.{position}.{field}: {result.metric} of {name} "
                f"is stored with {getattr(row, field)!r}, not {getattr(result, field)!r}; give it a new name"
            )
    if firsts:
        fix = update(series).where(series.c.id == bindparam("series_id"))
        connection.execute(fix.values(unit=bindparam("new_unit"), better=bindparam("new_better")), firsts)
    return [found[key].id for key in keys]

"""A run's results, with their series, samples and telemetry."""

import statistics
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Table, bindparam, insert, select, update

from perfwatch.errors import ConflictError
from perfwatch.model.fields import CaseKey, case_key, case_name
from perfwatch.model.run import Result, Run
from perfwatch.store.bulk import insert_rows
from perfwatch.store.interning import batches, intern
from perfwatch.store.packing import is_thinned, pack, pack_medians, unpack
from perfwatch.store.tables import STATUSES, cases, definitions, results, samples, series, telemetry

_DEFINITION = ("unit", "better", "gating", "method", "version")
_SUMMARY = ("value", "spread", "trial_count", "rounds", "status", "reason", "gpus")
_SERIES_KEY = ("testbed_id", "case_id", "metric")
_definition_of = attrgetter(*_DEFINITION)

# The series and definition ids of results like those stored before. Only a rollback can void them.
Known = dict[Hashable, tuple[int, int]]


class _Series(NamedTuple):
    id: int
    unit: str | None
    better: str | None


def save(
    connection: Connection,
    run: Run,
    project_id: int,
    testbed_ids: Mapping[int | None, int],
    run_id: int,
    known: Known,
) -> None:
    """`testbed_ids` has one for each count of GPUs that the results state."""
    keys = [
        (
            testbed_ids[each.gpus],
            _case_of(each),
            each.metric,
            _definition_of(each),
            run.enters_history and each.status == "ok",
        )
        for each in run.results
    ]
    if new := {position: run.results[position] for position, key in enumerate(keys) if key not in known}:
        case_ids = _interned(connection, cases, project_id, new.values(), _case_of, ("benchmark", "params"))
        definition_ids = _interned(
            connection, definitions, project_id, new.values(), _definition_of, _DEFINITION
        )
        series_ids = _series_ids(connection, new, run.enters_history, testbed_ids, case_ids)
        for position, series_id, definition_id in zip(new, series_ids, definition_ids, strict=True):
            known[keys[position]] = series_id, definition_id

    summaries, packed, states = [], [], []
    for result, key in zip(run.results, keys, strict=True):
        series_id, definition_id = known[key]
        summaries.append((run_id, series_id, definition_id, *_summary(result)))
        if result.thinned:
            packed.append((run_id, series_id, pack_medians(median for (median,) in result.trials)))
        elif result.trials:
            packed.append((run_id, series_id, pack(result.trials)))
        if result.telemetry:
            trials = [each.model_dump(exclude_defaults=True) for each in result.telemetry]
            states.append({"run_id": run_id, "series_id": series_id, "trials": trials})
    insert_rows(connection, results, ("run_id", "series_id", "definition_id", *_SUMMARY), summaries)
    insert_rows(connection, samples, ("run_id", "series_id", "packed"), packed)
    if states:
        connection.execute(insert(telemetry), states)


def load(connection: Connection, run_id: int, series_ids: Sequence[int] | None = None) -> list[Result]:
    """By default all of the run's."""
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
    if series_ids is not None:
        query = query.where(results.c.series_id.in_(series_ids))
    copied = ("benchmark", "params", "metric", "reason", "rounds", "gpus", *_DEFINITION)
    return [
        Result(
            **{name: row[name] for name in copied},
            status=STATUSES[row["status"]],
            trials=unpack(row["packed"]) if row["packed"] else [],
            thinned=is_thinned(row["packed"] or b""),
            telemetry=row["trials"] or [],
        )
        for row in connection.execute(query).mappings()
    ]


def _case_of(result: Result) -> CaseKey:
    return case_key(result.benchmark, result.params)


def _interned(
    connection: Connection,
    table: Table,
    project_id: int,
    many: Collection[Result],
    key_of: Callable[[Result], Hashable],
    fields: Sequence[str],
) -> list[int]:
    """For each result. Most share theirs with others, and a digest costs more than a key."""
    keys = list(map(key_of, many))
    distinct = dict(zip(keys, many, strict=True))
    rows = [{name: getattr(result, name) for name in fields} for result in distinct.values()]
    ids = dict(zip(distinct, intern(connection, table, project_id, rows), strict=True))
    return [ids[key] for key in keys]


def _summary(result: Result) -> tuple[Any, ...]:
    """In the order of _SUMMARY."""
    medians = [statistics.median(trial) for trial in result.trials]
    value = statistics.median(medians) if medians else None
    spread = float(np.std(medians, ddof=1)) if len(medians) > 1 else None
    status = STATUSES.index(result.status)
    return value, spread, len(medians), result.rounds, status, result.reason, result.gpus


def _series_ids(
    connection: Connection,
    by_position: dict[int, Result],
    in_history: bool,
    testbed_ids: Mapping[int | None, int],
    case_ids: list[int],
) -> list[int]:
    columns = [series.c[name] for name in (*_SERIES_KEY, *_Series._fields)]
    found: dict[tuple[Any, ...], _Series] = {}

    def note(rows: Iterable[Sequence[Any]]) -> None:
        found.update((tuple(row[: len(_SERIES_KEY)]), _Series(*row[len(_SERIES_KEY) :])) for row in rows)

    on_testbeds = select(*columns).where(series.c.testbed_id.in_(set(testbed_ids.values())))
    for batch in batches(sorted(set(case_ids))):
        note(connection.execute(on_testbeds.where(series.c.case_id.in_(batch))).all())
    keys = [
        (testbed_ids[result.gpus], case_id, result.metric)
        for case_id, result in zip(case_ids, by_position.values(), strict=True)
    ]
    if new := [dict(zip(_SERIES_KEY, key, strict=True)) for key in keys if key not in found]:
        note(connection.execute(insert(series).returning(*columns), new))

    # Only history decides what a series is measured in. A pull request may try another unit.
    firsts = []
    for key, (position, result) in zip(keys, by_position.items(), strict=True):
        row = found[key]
        if not in_history or result.status != "ok":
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

"""A run's results, with their series, samples and telemetry."""

import math
import statistics
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, insert, select, update

from perfwatch.errors import ConflictError
from perfwatch.model.fields import CaseKey, case_key, case_name
from perfwatch.model.run import Result, Run
from perfwatch.store.bulk import among, fetch_rows, insert_rows
from perfwatch.store.identities import Identities, is_worth_keeping
from perfwatch.store.interning import intern
from perfwatch.store.packing import is_thinned, pack, pack_medians, unpack
from perfwatch.store.tables import STATUSES, cases, definitions, results, samples, series, telemetry

_DEFINITION = ("unit", "better", "gating", "method", "version")
_SUMMARY = ("value", "spread", "trial_count", "rounds", "status", "reason", "gpus")
_SERIES_KEY = ("testbed_id", "case_id", "metric")
_definition_of = attrgetter(*_DEFINITION)


class _Series(NamedTuple):
    id: int
    unit: str | None
    better: str | None


class Prepared(NamedTuple):
    """What can be made of a result before the project is locked."""

    kind: Hashable  # alike for those that share a series and a definition, on one testbed
    summary: tuple[Any, ...]
    packed: bytes | None
    telemetry: list[dict[str, Any]]


def prepare(run: Run) -> list[Prepared]:
    in_history = run.enters_history
    return [
        Prepared(
            (_case_of(each), each.metric, _definition_of(each), in_history and each.status == "ok"),
            _summary(each),
            _packed(each),
            [state.model_dump(exclude_defaults=True) for state in each.telemetry],
        )
        for each in run.results
    ]


def identify(
    connection: Connection,
    run: Run,
    prepared: list[Prepared],
    project_id: int,
    testbed_ids: Mapping[int | None, int],
    known: Identities,
) -> list[tuple[int, int]]:
    """Each result's series and definition, added if need be. `testbed_ids` are by count of GPUs."""
    keys = [(testbed_ids[result.gpus], each.kind) for result, each in zip(run.results, prepared, strict=True)]
    found = {position: ids for position, key in enumerate(keys) if (ids := known.get(key))}
    if new := {position: result for position, result in enumerate(run.results) if position not in found}:
        case_ids = _interned(connection, cases, project_id, new.values(), _case_of, ("benchmark", "params"))
        definition_ids = _interned(
            connection, definitions, project_id, new.values(), _definition_of, _DEFINITION
        )
        series_ids = _series_ids(connection, new, run.enters_history, testbed_ids, case_ids)
        found.update(zip(new, zip(series_ids, definition_ids, strict=True), strict=True))
        known.update((keys[at], found[at]) for at in new if is_worth_keeping(keys[at]))
    return [found[position] for position in range(len(keys))]


def save(connection: Connection, run_id: int, prepared: list[Prepared], ids: list[tuple[int, int]]) -> None:
    summaries, packed, states = [], [], []
    for each, (series_id, definition_id) in zip(prepared, ids, strict=True):
        summaries.append((run_id, series_id, definition_id, *each.summary))
        if each.packed:
            packed.append((run_id, series_id, each.packed))
        if each.telemetry:
            states.append({"run_id": run_id, "series_id": series_id, "trials": each.telemetry})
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
    spread = _deviation(medians) if len(medians) > 1 else None
    status = STATUSES.index(result.status)
    return value, spread, len(medians), result.rounds, status, result.reason, result.gpus


def _packed(result: Result) -> bytes | None:
    if result.thinned:
        return pack_medians(median for (median,) in result.trials)
    return pack(result.trials) if result.trials else None


def _deviation(values: list[float]) -> float:
    """For a few values, NumPy's and the standard library's take ten times as long."""
    return math.dist(values, [math.fsum(values) / len(values)] * len(values)) / math.sqrt(len(values) - 1)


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
    for wanted in among(connection, series.c.case_id, sorted(set(case_ids))):
        note(fetch_rows(connection, on_testbeds.where(wanted)))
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

"""What a project's timeline is made from: its commits, history runs, series and their values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import product
from typing import Any, NamedTuple

from sqlalchemy import Connection, select, true

from perfwatch.model.job import Control
from perfwatch.model.run import Testbed
from perfwatch.model.series import CaseName
from perfwatch.model.units import Better
from perfwatch.store.interning import batches
from perfwatch.store.tables import (
    STATUSES,
    cases,
    commits,
    definitions,
    environments,
    results,
    runs,
    series,
    testbeds,
)


class CommitRow(NamedTuple):
    id: int
    sha: str
    parent_sha: str | None
    time: datetime | None
    subject: str | None


class RunRow(NamedTuple):
    id: int
    commit_id: int
    branch: str | None
    environment_id: int
    started_at: datetime | None
    received_at: datetime

    @property
    def measured_at(self) -> datetime:
        return self.started_at or self.received_at


class SeriesRow(NamedTuple):
    id: int
    case_id: int
    benchmark: str
    params: dict[str, str]
    testbed: str
    metric: str
    unit: str | None
    better: Better | None


class Definition(NamedTuple):
    unit: str | None
    better: Better | None
    method: str | None
    version: str | None
    gating: bool | None


class ResultRow(NamedTuple):
    series_id: int
    run_id: int
    definition_id: int
    status: int
    value: float | None
    spread: float | None
    trial_count: int
    reason: str | None


def commits_of(connection: Connection, project_id: int) -> list[CommitRow]:
    query = select(*(commits.c[name] for name in CommitRow._fields)).where(commits.c.project_id == project_id)
    return list(map(CommitRow._make, connection.execute(query)))


def history_runs(connection: Connection, project_id: int) -> list[RunRow]:
    """In the order of their arrival."""
    query = select(*(runs.c[name] for name in RunRow._fields)).order_by(runs.c.id)
    rows = connection.execute(query.where(runs.c.project_id == project_id, runs.c.in_history))
    return list(map(RunRow._make, rows))


def series_of(connection: Connection, project_id: int) -> list[SeriesRow]:
    """Those that history has a result for."""
    in_history = select(1).select_from(results.join(runs)).where(results.c.series_id == series.c.id)
    query = (
        select(series.c.id, series.c.case_id, cases.c.benchmark, cases.c.params, testbeds.c.label)
        .add_columns(series.c.metric, series.c.unit, series.c.better)
        .select_from(series.join(cases).join(testbeds, testbeds.c.id == series.c.testbed_id))
        .where(cases.c.project_id == project_id)
        .where(
            series.c.unit.is_not(None)
            | in_history.where(runs.c.in_history).limit(1).scalar_subquery().is_not(None)
        )
        .order_by(series.c.id)
    )
    return list(map(SeriesRow._make, connection.execute(query)))


def definitions_of(connection: Connection, project_id: int) -> dict[int, Definition]:
    query = select(definitions.c.id, *(definitions.c[name] for name in Definition._fields))
    rows = connection.execute(query.where(definitions.c.project_id == project_id))
    return {row.id: Definition._make(row[1:]) for row in rows}


def environment_facts(connection: Connection, environment_ids: Sequence[int]) -> dict[int, dict[str, str]]:
    query = select(environments.c.id, environments.c.facts)
    return {
        row.id: row.facts
        for batch in batches(environment_ids)
        for row in connection.execute(query.where(environments.c.id.in_(batch)))
    }


def results_of(
    connection: Connection, series_ids: Sequence[int], run_ids: Sequence[int] | None = None
) -> dict[int, list[ResultRow]]:
    """By series; by default from every run, whatever its purpose."""
    query = select(*(results.c[name] for name in ResultRow._fields))
    of_runs = [true()] if run_ids is None else [results.c.run_id.in_(some) for some in batches(run_ids)]
    found = defaultdict(list)
    for batch, wanted in product(batches(series_ids), of_runs):
        rows = connection.execute(query.where(results.c.series_id.in_(batch), wanted)).all()
        for row in map(ResultRow._make, rows):
            found[row.series_id].append(row)
    return found


def suite_revision_of(connection: Connection, run_id: int) -> str | None:
    revision: str | None = connection.scalar(select(runs.c.suite_revision).where(runs.c.id == run_id))
    return revision


def measured(connection: Connection, project_id: int, shas: Sequence[str]) -> set[tuple[str, str]]:
    """The testbeds and commits that have a history run, or results from one."""
    query = (
        select(runs.c.hardware, runs.c.gpus, commits.c.sha)
        .select_from(commits.join(runs))
        .where(commits.c.project_id == project_id, runs.c.in_history)
    )
    return {
        (testbed.label, row.sha)
        for batch in batches(shas)
        for row in connection.execute(query.where(commits.c.sha.in_(batch)))
        for testbed in testbeds_of(row.hardware, row.gpus)
    }


def testbeds_of(hardware: Mapping[str, Any], gpus: Sequence[int] | None) -> list[Testbed]:
    """From a run's columns: its own, and then those of its results."""
    return list(map(Testbed.model_construct(**hardware).using, (None, *(gpus or ()))))


def last_success(connection: Connection, project_id: int, testbed: str) -> Control | None:
    """A case that ran in the testbed's newest history run in which any did."""
    succeeded = results.c.run_id == runs.c.id, results.c.status == STATUSES.index("ok")
    run = connection.execute(
        select(runs.c.id, commits.c.sha)
        .select_from(runs.join(commits).join(testbeds, testbeds.c.id == runs.c.testbed_id))
        .where(runs.c.project_id == project_id, runs.c.in_history, testbeds.c.label == testbed)
        .where(select(results.c.run_id).where(*succeeded).exists())
        .order_by(runs.c.id.desc())
        .limit(1)
    ).first()
    if run is None:
        return None
    query = select(cases.c.benchmark, cases.c.params).select_from(results.join(runs).join(series).join(cases))
    case = connection.execute(query.where(runs.c.id == run.id, *succeeded).limit(1)).mappings().one()
    return Control(commit=run.sha, case=CaseName(**case))


def series_in_runs(connection: Connection, run_ids: Iterable[int]) -> set[int]:
    found: set[int] = set()
    for batch in batches(list(run_ids)):
        found.update(
            connection.scalars(select(results.c.series_id).where(results.c.run_id.in_(batch)).distinct())
        )
    return found

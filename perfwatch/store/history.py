"""What a project's timeline is made from: its commits, history runs, series and their values."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from perfwatch.model.job import Control
from perfwatch.model.run import Testbed
from perfwatch.model.series import CaseName
from perfwatch.model.units import Better
from perfwatch.store.bulk import among, batches, fetch_rows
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

    @property
    def fact_count(self) -> int:
        return (self.parent_sha is not None) + (self.time is not None) + (self.subject is not None)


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


# Plain tuples, as a pass reads millions.
ResultRow = tuple[int, int, int, int, float | None, float | None, int, str | None]
_RESULT = ("series_id", "run_id", "definition_id", "status", "value", "spread", "trial_count", "reason")
_RUN = select(*(runs.c[name] for name in RunRow._fields)).where(runs.c.in_history)
MOST_RUNS_NAMED = 50  # in a query; more are found sooner as a range


def commits_of(connection: Connection, project_id: int, after: int = 0) -> list[CommitRow]:
    """In the order of their ids."""
    query = select(*(commits.c[name] for name in CommitRow._fields)).order_by(commits.c.id)
    rows = connection.execute(query.where(commits.c.project_id == project_id, commits.c.id > after))
    return list(map(CommitRow._make, rows))


def count_commit_facts(connection: Connection, project_id: int) -> int:
    """The sum of their `fact_count`."""
    facts = func.count(commits.c.parent_sha) + func.count(commits.c.time) + func.count(commits.c.subject)
    return connection.execute(select(facts).where(commits.c.project_id == project_id)).scalar_one()


def history_runs(connection: Connection, project_id: int, first: int = 0) -> list[RunRow]:
    """In the order of their arrival, from an id on."""
    query = _RUN.where(runs.c.project_id == project_id, runs.c.id >= first).order_by(runs.c.id)
    return list(map(RunRow._make, connection.execute(query)))


def runs_after(connection: Connection, project_id: int, last: RunRow | None) -> list[RunRow] | None:
    """None if that one is gone, as after a restore. Writers take turns, so no earlier one can yet appear."""
    if last is None:
        return history_runs(connection, project_id)
    found = history_runs(connection, project_id, last.id)
    return found[1:] if found[:1] == [last] else None


def last_run(connection: Connection, project_id: int) -> RunRow | None:
    query = _RUN.where(runs.c.project_id == project_id).order_by(runs.c.id.desc()).limit(1)
    return next(map(RunRow._make, connection.execute(query)), None)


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
    connection: Connection, series_ids: Sequence[int], run_ids: Collection[int] | None = None
) -> dict[int, list[ResultRow]]:
    """By series, from at least those runs. By default from every run, whatever its purpose."""
    query = select(*(results.c[name] for name in _RESULT))
    if run_ids is not None and len(run_ids) > MOST_RUNS_NAMED:
        query = query.where(results.c.run_id.between(min(run_ids), max(run_ids)))
    elif run_ids is not None:
        query = query.where(results.c.run_id.in_(run_ids))
    found = defaultdict(list)
    for wanted in among(connection, results.c.series_id, series_ids):
        for row in fetch_rows(connection, query.where(wanted)):
            found[row[0]].append(row)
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


def series_in_runs(connection: Connection, run_ids: Sequence[int]) -> dict[int, bool]:
    """For each, whether any of them has a value for it."""
    query = select(results.c.series_id, func.count(results.c.value)).group_by(results.c.series_id)
    found: dict[int, bool] = defaultdict(bool)
    for batch in batches(run_ids):
        for series_id, values in connection.execute(query.where(results.c.run_id.in_(batch))):
            found[series_id] |= values > 0
    return found

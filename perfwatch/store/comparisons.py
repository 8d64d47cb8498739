"""Comparisons and their verdicts, in and out."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select

from perfwatch.errors import ConflictError, NotFoundError
from perfwatch.model.comparison import Comparison, ComparisonSummary, ComparisonWithRuns, Row
from perfwatch.model.run import Result
from perfwatch.store import results, runs, tables
from perfwatch.store.interning import digest_of, insert_if_absent, intern
from perfwatch.store.projects import lock_project
from perfwatch.store.tables import cases, commits, comparisons, projects, series, verdicts

_COPIED = [name for name in Row.model_fields if name in verdicts.c]
_LOADED = ("benchmark", "params", *_COPIED)
_HEADER = select(comparisons.c.id, comparisons.c.header).where(comparisons.c.public_id == bindparam("named"))
_VERDICTS = (
    select(verdicts.c.low, verdicts.c.high, cases.c.benchmark, cases.c.params, *verdicts.c[*_COPIED])
    .join_from(verdicts, cases)
    .where(verdicts.c.comparison_id == bindparam("comparison"))
    .order_by(verdicts.c.position)
)


def save(connection: Connection, measured: ComparisonWithRuns) -> bool:
    """True if it is new. Saving the same comparison again changes nothing."""
    comparison = measured.comparison
    project_id = lock_project(connection, comparison.project)
    digest = digest_of(measured.model_dump(mode="json", exclude_defaults=True))
    taken = ConflictError(f"comparison.id: {comparison.id!r} already names another comparison")
    if earlier := connection.scalar(
        select(comparisons.c.digest).where(comparisons.c.public_id == comparison.id)
    ):
        if earlier != digest:
            raise taken
        return False

    new = insert_if_absent(connection, comparisons).values(
        public_id=comparison.id,
        project_id=project_id,
        digest=digest,
        base_run_id=runs.save(connection, measured.base).row_id,
        head_run_id=runs.save(connection, measured.head).row_id,
        created_at=comparison.created_at,
        outcome=comparison.outcome(),
        counts=Counter(row.verdict.value for row in comparison.results if row.gating),
        header=comparison.model_dump(mode="json", exclude={"results"}),
    )
    comparison_id = connection.scalar(new.returning(comparisons.c.id))
    if comparison_id is None:  # by another project, just now
        raise taken
    identities = [{"benchmark": row.benchmark, "params": row.params} for row in comparison.results]
    case_ids = intern(connection, cases, project_id, identities)
    rows = [
        {"comparison_id": comparison_id, "position": position, "case_id": case_id} | _columns(row)
        for position, (row, case_id) in enumerate(zip(comparison.results, case_ids, strict=True))
    ]
    if rows:
        connection.execute(insert(verdicts), rows)
    return True


def _columns(row: Row) -> dict[str, Any]:
    low, high = row.interval or (None, None)
    return row.model_dump(mode="json", include=set(_COPIED)) | {"low": low, "high": high}


def load(connection: Connection, public_id: str, among: Collection[str] | None = None) -> Comparison:
    """With `among`, another project's comparison is as good as absent."""
    found = connection.execute(_HEADER, {"named": public_id}).first()
    if found is None or (among is not None and found.header["project"] not in among):
        raise NotFoundError("there is no such comparison")
    rows = [
        dict(zip(_LOADED, fields, strict=True), interval=None if low is None else (low, high))
        for low, high, *fields in connection.execute(_VERDICTS, {"comparison": found.id}).all()
    ]
    return Comparison(**found.header, results=rows)


def newest(
    connection: Connection,
    among: Collection[str] | None,
    limit: int,
    offset: int = 0,
    *,
    base: str | None = None,
    head: str | None = None,
    pull_number: int | None = None,
    probes: bool = True,
) -> list[ComparisonSummary]:
    """`base` and `head` are the start of a hash, in hexadecimal digits alone. `probes` are a bisection's."""
    query = select(comparisons).order_by(comparisons.c.id.desc()).limit(limit).offset(offset)
    for side, sha in (("base", base), ("head", head)):
        if sha:
            at_commit = select(tables.runs.c.id).join(commits).where(commits.c.sha.startswith(sha))
            query = query.where(comparisons.c[f"{side}_run_id"].in_(at_commit.where(~tables.runs.c.dirty)))
    if not probes:
        purpose = select(tables.runs.c.purpose).where(tables.runs.c.id == comparisons.c.head_run_id)
        query = query.where(purpose.scalar_subquery() != "bisection")
    if pull_number is not None:
        query = query.where(comparisons.c.header["pull_request", "number"].as_integer() == pull_number)
    if among is not None:
        query = query.join(projects, projects.c.id == comparisons.c.project_id).where(
            projects.c.name.in_(among)
        )
    return [
        ComparisonSummary(**row.header, outcome=row.outcome, counts=row.counts)
        for row in connection.execute(query)
    ]


def sides_of(connection: Connection, public_id: str, position: int) -> tuple[list[Result], list[Result]]:
    """What the base and the head measured for the row at a position: one result each, or none."""
    is_measured = (series.c.case_id == verdicts.c.case_id) & (series.c.metric == verdicts.c.metric)
    query = select(comparisons.c.base_run_id, comparisons.c.head_run_id, series.c.id)
    rows = connection.execute(
        query.select_from(comparisons.join(verdicts).join(series, is_measured)).where(
            comparisons.c.public_id == public_id, verdicts.c.position == position
        )
    ).all()
    if not rows:
        return [], []
    (base, head, _), ids = rows[0], [row.id for row in rows]
    return results.load(connection, base, ids), results.load(connection, head, ids)

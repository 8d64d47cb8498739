"""Runs, in and out."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, insert, null, select, update

from perfwatch.errors import ConflictError, NotFoundError
from perfwatch.model.run import Commit, Run, StoredCase
from perfwatch.store import commits, identities, results, tables
from perfwatch.store.database import tally
from perfwatch.store.digests import content_digest, thinned_digest
from perfwatch.store.interning import intern
from perfwatch.store.projects import find_project, lock_project, note_edit, note_run
from perfwatch.store.tables import environments, projects, runs, testbeds

_COPIED = (
    *("purpose", "dirty", "comparison", "side"),
    *("suite_revision", "idle_watts", "started_at", "default_branch"),
)


@dataclass(frozen=True)
class Saved:
    row_id: int
    public_id: str
    created: bool


def save(connection: Connection, run: Run) -> Saved:
    """Saving the same run again changes nothing."""
    digest, prepared = content_digest(run), results.prepare(run)
    project_id = lock_project(connection, run.project)
    public_id = run.id or digest.hex()
    same_id = select(runs.c.id, runs.c.digest).where(
        runs.c.project_id == project_id, runs.c.public_id == public_id
    )
    if earlier := connection.execute(same_id).first():
        if earlier.digest != digest and not _differs_by_thinning(connection, run, earlier.id, earlier.digest):
            raise ConflictError(f"id: {public_id!r} already names a run with other content")
        if run.is_imported and run.enters_history:
            _place_again(connection, project_id, earlier.id, run)
        return Saved(earlier.id, public_id, created=False)

    counts = sorted({result.gpus for result in run.results if result.gpus})
    labels = [{"label": run.testbed.using(gpus).label} for gpus in (None, *counts)]
    testbed_ids = dict(zip((None, *counts), intern(connection, testbeds, project_id, labels), strict=True))
    (environment_id,) = intern(connection, environments, project_id, [{"facts": run.environment}])
    received_at = datetime.now(UTC)
    new = insert(runs).values(
        project_id=project_id,
        public_id=public_id,
        digest=digest,
        # A pull request could otherwise reorder history, or block it with a false parent.
        commit_id=commits.save(
            connection, project_id, run.commit if run.enters_history else Commit(sha=run.commit.sha)
        ),
        ancestors=null() if run.enters_history else run.commit.ancestors,
        ancestor_count=len(run.commit.ancestors),
        commit_time=run.commit.time,
        commit_subject=run.commit.subject,
        branch=run.commit.branch,
        testbed_id=testbed_ids[None],
        hardware=run.testbed.model_dump(exclude_defaults=True),
        gpus=counts or None,
        environment_id=environment_id,
        in_history=run.enters_history,
        durations=[each.model_dump(exclude_defaults=True) for each in run.durations] or None,
        received_at=received_at,
        **{name: getattr(run, name) for name in _COPIED},
    )
    run_id = connection.execute(new.returning(runs.c.id)).scalar_one()
    known = identities.take(connection, project_id)
    ids = results.identify(connection, run, prepared, project_id, testbed_ids, known)
    identities.hand_back(connection, project_id, run_id, received_at, known)
    results.save(connection, run_id, prepared, ids)
    if run.enters_history:
        note_run(connection, project_id, run)
    tally(connection, runs=1, results=len(run.results))
    return Saved(run_id, public_id, created=True)


def _differs_by_thinning(connection: Connection, run: Run, stored_id: int, stored_digest: bytes) -> bool:
    """An export made after thinning is the same run as its original, whichever came here first."""
    digest = thinned_digest(run)
    return digest == stored_digest or (
        any(result.thinned for result in run.results)
        and digest == thinned_digest(_load(connection, run.project, stored_id))
    )


def _place_again(connection: Connection, project_id: int, run_id: int, run: Run) -> None:
    """So that an import made without its repository or branch is mended by one made with it."""
    commit, chain = run.commit, run.commit.ancestors
    if (
        is_linked := bool(chain)
        and commits.ancestors(connection, project_id, commit.sha, len(chain)) != chain
    ):
        commits.save(connection, project_id, commit)
    move = update(runs).where(runs.c.id == run_id, runs.c.branch.is_distinct_from(commit.branch))
    is_moved = commit.branch and connection.execute(move.values(branch=commit.branch)).rowcount
    if is_linked or is_moved:
        note_run(connection, project_id, run)
        note_edit(connection, project_id)


def load_all(connection: Connection, project: str, after: str | None = None) -> Iterator[Run]:
    """In the order of their arrival, one in memory at a time. `after` is the id of a run to resume from."""
    project_id = find_project(connection, project).id
    ids = select(runs.c.id).where(runs.c.project_id == project_id).order_by(runs.c.id).limit(1)
    last = 0 if after is None else connection.scalar(ids.where(runs.c.public_id == after))
    if last is None:
        raise NotFoundError(f"there is no run {after!r}")
    while last := connection.scalar(ids.where(runs.c.id > last)):
        yield _load(connection, project, last)


def load(connection: Connection, project: str, public_id: str) -> Run:
    named = select(runs.c.id).join(projects).where(projects.c.name == project, runs.c.public_id == public_id)
    return _load(connection, project, connection.execute(named).scalar_one())


def _load(connection: Connection, project: str, run_id: int) -> Run:
    row = connection.execute(
        select(runs, tables.commits.c.sha, environments.c.facts)
        .select_from(runs.join(tables.commits).join(environments, runs.c.environment_id == environments.c.id))
        .where(runs.c.id == run_id)
    ).one()
    return Run(
        format="perfwatch.run/1",
        id=row.public_id,
        project=project,
        commit=Commit(
            sha=row.sha,
            ancestors=row.ancestors
            or commits.ancestors(connection, row.project_id, row.sha, row.ancestor_count),
            branch=row.branch,
            time=row.commit_time,
            subject=row.commit_subject,
        ),
        testbed=row.hardware,
        environment=row.facts,
        results=results.load(connection, run_id),
        durations=row.durations or [],
        **{name: getattr(row, name) for name in _COPIED},
    )


def stored_cases(connection: Connection, project: str, sha: str, testbed: str) -> list[StoredCase]:
    """The cases that this commit's history has an outcome for. A voided one has none."""
    result, case = tables.results.c, tables.cases.c
    query = (
        select(case.id, case.benchmark, case.params, tables.definitions.c.version)
        .select_from(projects)
        .join(tables.commits, tables.commits.c.project_id == projects.c.id)
        .join(runs, runs.c.commit_id == tables.commits.c.id)
        .join(tables.results, result.run_id == runs.c.id)
        .join(tables.series, tables.series.c.id == result.series_id)
        .join(testbeds, testbeds.c.id == tables.series.c.testbed_id)
        .join(tables.cases, case.id == tables.series.c.case_id)
        .join(tables.definitions, tables.definitions.c.id == result.definition_id)
        .where(projects.c.name == project, tables.commits.c.sha == sha, testbeds.c.label == testbed)
        .where(runs.c.in_history, result.status != tables.STATUSES.index("unavailable"))
    )
    distinct = {(row.id, row.version): row for row in connection.execute(query)}
    return [StoredCase(benchmark=r.benchmark, params=r.params, version=r.version) for r in distinct.values()]

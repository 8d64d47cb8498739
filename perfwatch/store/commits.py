"""Commits, linked by their first parents."""

from sqlalchemy import Connection, bindparam, func, insert, literal, select, update

from perfwatch.errors import ConflictError
from perfwatch.model.run import Commit
from perfwatch.store.bulk import among, fetch_rows
from perfwatch.store.tables import UtcDateTime, commits


def save(connection: Connection, project_id: int, commit: Commit) -> int:
    """Adds what is not yet known of the commit and its chain, and returns its id."""
    chain = [commit.sha, *commit.ancestors]
    parents = dict(zip(chain, [*commit.ancestors, None], strict=True))
    ours = commits.c.project_id == project_id
    known: dict[str, str | None] = {}
    for wanted in among(connection, commits.c.sha, chain):
        known.update(fetch_rows(connection, select(commits.c.sha, commits.c.parent_sha).where(ours, wanted)))
    for sha, parent in known.items():
        if parent and parents[sha] and parent != parents[sha]:
            raise ConflictError(f"commit.ancestors: the first parent of {sha} is stored as {parent}")
    learned = [{"child": sha, "parent": parents[sha]} for sha in known if parents[sha] and not known[sha]]
    # Only a new link from a stored commit can close a loop, and only through the chain's far end.
    if learned and (looped := parents.keys() & ancestors(connection, project_id, chain[-1])):
        raise ConflictError(f"commit.ancestors: {min(looped)} would become its own ancestor")

    if new := [
        {"project_id": project_id, "sha": sha, "parent_sha": parents[sha]}
        for sha in chain
        if sha not in known
    ]:
        connection.execute(insert(commits), new)
    if learned:
        link = update(commits).where(ours, commits.c.sha == bindparam("child"))
        connection.execute(link.values(parent_sha=bindparam("parent")), learned)
    describe = (
        update(commits)
        .where(ours, commits.c.sha == commit.sha)
        .values(
            time=func.coalesce(commits.c.time, literal(commit.time, UtcDateTime)),
            subject=func.coalesce(commits.c.subject, commit.subject),
        )
    )
    return int(connection.execute(describe.returning(commits.c.id)).scalar_one())


def ancestors(connection: Connection, project_id: int, sha: str, count: int | None = None) -> list[str]:
    """The first-parent chain, nearest first: `count` commits, or all that are known."""
    parent = select(commits.c.parent_sha).where(commits.c.project_id == project_id)
    chain = parent.add_columns(literal(1).label("depth")).where(commits.c.sha == sha).cte(recursive=True)
    # A subquery always uses the index. As a join, Postgres may scan the project's commits at every step.
    next_parent = parent.where(commits.c.sha == chain.c.parent_sha).correlate(chain).scalar_subquery()
    step = select(next_parent, chain.c.depth + 1).where(chain.c.parent_sha.is_not(None))
    chain = chain.union_all(step if count is None else step.where(chain.c.depth < count))
    nearest_first = select(chain.c.parent_sha).where(chain.c.parent_sha.is_not(None)).order_by(chain.c.depth)
    return list(connection.scalars(nearest_first.limit(count)))

"""Branches, series and their points, and aliases for renamed cases."""

from perfwatch.errors import ConflictError, NotFoundError
from perfwatch.model.alert import Finding
from perfwatch.model.fields import Id, Limit, Name, Offset, Page, page_of
from perfwatch.model.series import Alias, AliasRequest, Branch, CaseName, Health, HistoryPoint, Series
from perfwatch.store import aliases, history
from perfwatch.store.analyses import standings_of
from perfwatch.store.findings import worst_first
from perfwatch.store.history import SeriesRow
from perfwatch.tracking.operations.operation import Visit, operation
from perfwatch.tracking.timeline import Line, Point, Timeline, TrackedCase


@operation("GET", "branches", "read")
def list_branches(visit: Visit, limit: Limit = 100, offset: Offset = 0) -> Page[Branch]:
    """The default one first."""
    timeline = visit.timeline
    names = [name for name in timeline.branches if name != timeline.line().branch or timeline.line().commits]
    shown = [
        Branch(
            name=line.branch,
            default=line is timeline.line(),
            watched=line.branch in timeline.watched_branches,
            tip=line.sha(-1),
            commits=len(line.commits),
        )
        for line in map(timeline.line, names[offset : offset + limit])
    ]
    return Page(items=shown, total=len(names))


@operation("GET", "series", "read")
def list_series(
    visit: Visit,
    limit: Limit = 100,
    offset: Offset = 0,
    search: Name | None = None,
    metric: Name | None = None,
    testbed: Name | None = None,
    health: Health | None = None,
) -> Page[Series]:
    """By case, testbed and metric. `search` is a part of the case's name, in any letter case."""
    standings = visit.standings
    rows = [
        case.series(name)
        for case in visit.timeline.cases
        if testbed in (None, case.testbed) and (search or "").casefold() in case.name.casefold()
        for name in sorted(case.members)
        if metric in (None, name)
    ]
    if health:
        rows = [row for row in rows if row.id in standings and standings[row.id].health == health]
    shown = [Series(**row._asdict(), standing=standings.get(row.id)) for row in rows[offset : offset + limit]]
    return Page(items=shown, total=len(rows))


@operation("GET", "series/{series_id}", "read")
def get_series(visit: Visit, series_id: Id) -> Series:
    """For a case that is joined to a newer one, the series that continues it."""
    case, metric = find_series(visit.timeline, series_id)
    row = case.series(metric)
    standing = standings_of(visit.connection, visit.project.id, [row.id]).get(row.id)
    return Series(**row._asdict(), standing=standing)


@operation("GET", "series/{series_id}/points", "read")
def list_points(
    visit: Visit,
    series_id: Id,
    limit: Limit = 1000,
    offset: Offset = 0,
    branch: Name | None = None,
    last: Id | None = None,
) -> Page[HistoryPoint]:
    """Its history in first-parent order, oldest first, by default on the default branch.

    With `last`, as if it began that many commits from the branch's end, which is quicker.
    """
    timeline = visit.timeline
    case, metric = find_series(timeline, series_id)
    line = line_named(timeline, branch)
    if last:
        line = line.only(range(len(line.commits))[-last:])
    (found,) = timeline.histories([case.only([metric])], line)
    points = found.tracks[metric].points if found.tracks else []
    timeline.read_facts(points[offset : offset + limit])
    shown, previous, last_measured = [], None, None
    for number, point in enumerate(points[: offset + limit]):
        if number >= offset:
            shown.append(_shown(timeline, line, point, previous, last_measured))
        previous, last_measured = point, point if point.status == "ok" else last_measured
    return Page(items=shown, total=len(points))


def _shown(
    timeline: Timeline, line: Line, point: Point, previous: Point | None, last_measured: Point | None
) -> HistoryPoint:
    commit, follows = line.commits[point.position], last_measured if point.status == "ok" else None
    return HistoryPoint(
        commit=commit.sha,
        time=commit.time,
        subject=commit.subject,
        status=point.status,
        value=point.value,
        spread=point.spread,
        reason=point.reason,
        runs=point.run_count,
        gap=max(0, point.position - previous.position - 1) if previous else 0,
        method=point.definition.method,
        version=point.definition.version,
        breaks=follows is not None and not follows.is_comparable(point),
        # Between values only: a commit that does not build reports no packages.
        environment_changes=timeline.environment_changes(follows, point) if follows else [],
    )


@operation("GET", "series/{series_id}/changes", "read")
def list_series_changes(visit: Visit, series_id: Id, limit: Limit = 100, offset: Offset = 0) -> Page[Finding]:
    """What analysis found in it on the watched branches, suspicions included, worst first."""
    case, metric = find_series(visit.timeline, series_id)
    members = [series.id for series in case.members[metric]]
    page, total = worst_first(
        visit.connection, visit.project.id, series_ids=members, limit=limit, offset=offset
    )
    return Page(items=page, total=total)


def line_named(timeline: Timeline, branch: str | None) -> Line:
    if branch is not None and branch not in timeline.branches:
        raise NotFoundError(f"no history run names the branch {branch!r}")
    return timeline.line(branch)


def find_series(timeline: Timeline, series_id: int) -> tuple[TrackedCase, str]:
    if found := timeline.case_with(series_id):
        return found
    raise NotFoundError(f"there is no series {series_id}")


@operation("GET", "aliases", "read")
def list_aliases(visit: Visit, limit: Limit = 100, offset: Offset = 0) -> Page[Alias]:
    return page_of(aliases.aliases_of(visit.connection, visit.project.id), limit, offset)


@operation("POST", "aliases", "write")
def join_cases(visit: Visit, body: AliasRequest) -> Alias:
    """Make the old case's history the past of the new one, for every metric and testbed."""
    stored = history.series_of(visit.connection, visit.project.id)
    old, new = _series_named(stored, body.old, "old"), _series_named(stored, body.new, "new")
    successors = aliases.successors(visit.connection, visit.project.id)
    if old[0].case_id in successors:
        raise ConflictError(f"old: {body.old} is joined to another case already")
    later: int | None = new[0].case_id
    while later is not None:
        if later == old[0].case_id:
            raise ConflictError(f"new: {body.new} would become its own past")
        later = successors.get(later)
    measures = {
        (series.metric, series.testbed): (series.unit, series.better) for series in old if series.unit
    }
    for series in new:
        ours = series.unit, series.better
        if series.unit and measures.get((series.metric, series.testbed), ours) != ours:
            raise ConflictError(f"new: the two cases' {series.metric} differ in unit or direction")
    alias_id = aliases.add(visit.connection, visit.project.id, old[0].case_id, new[0].case_id)
    return Alias(id=alias_id, old=body.old, new=body.new)


def _series_named(stored: list[SeriesRow], name: CaseName, field: str) -> list[SeriesRow]:
    if found := [each for each in stored if (each.benchmark, each.params) == (name.benchmark, name.params)]:
        return found
    raise NotFoundError(f"{field}: history has no case {name}")


@operation("DELETE", "aliases/{alias_id}", "write")
def part_cases(visit: Visit, alias_id: Id) -> Alias:
    """Undo a join. No result was changed by it."""
    return aliases.remove(visit.connection, visit.project.id, alias_id)

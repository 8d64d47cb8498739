"""Projects, series and their points as terminal text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfwatch.model.alert import Finding
from perfwatch.model.project import Project
from perfwatch.model.series import Branch, HistoryPoint, Series, Standing
from perfwatch.report import numbers
from perfwatch.report.alerts import describe_environment, trade_off
from perfwatch.report.text import one_line, table_lines


def project_lines(project: Project, branches: Sequence[Branch]) -> Iterator[Text]:
    settings = project.settings
    described = {
        "access": "public" if settings.public else "private",
        "default branch": project.default_branch,
        "release branches": ", ".join(settings.release_branches),
        "threshold": numbers.percent(settings.threshold, signed=False),
        "drift limit": numbers.percent(settings.drift_limit, signed=False),
        "baseline": settings.baseline,
        "silent days": f"{settings.silent_days:g}" if settings.silent_days else None,
        "samples kept": f"{settings.sample_days:g} days" if settings.sample_days else "all",
        "traces kept": f"{settings.trace_days:g} days, {settings.trace_megabytes:,.10g} MB",
        "repository": settings.repository,
    }
    if settings.repository:
        described |= {
            "bench": ", ".join(settings.bench) or "all",
            "tags": ", ".join(settings.tags) or "all",
            "GPUs a job": str(settings.gpus),
            "backfill": numbers.counted(settings.backfill, "commit"),
            "daily GPU hours": f"{settings.daily_gpu_hours:g}",
            "job hours": f"{settings.job_hours:g}",
            "explain regressions": "yes" if settings.explain else "no",
        }
    yield from table_lines(
        ("project", project.name), [(name, text or "none") for name, text in described.items()]
    )
    if branches:
        yield Text()
        rows = [
            (b.name or "(unnamed)", b.tip[:8], f"{b.commits:,}", "yes" if b.watched else "no")
            for b in branches
        ]
        yield from table_lines(("branch", "tip", "commits", "alerts"), rows)


SERIES_COLUMNS = ("id", "health", "points", "last", "metric", "case", "testbed")


def series_cells(series: Series) -> tuple[str, ...]:
    standing = series.standing or Standing(health="unmeasured")
    last = _quantity(standing.last_value, series) or numbers.NOTHING
    return (
        str(series.id),
        standing.health,
        f"{standing.points:,}",
        last,
        series.metric,
        series.case,
        series.testbed,
    )


def point_lines(
    series: Series, points: Sequence[HistoryPoint], findings: Sequence[Finding]
) -> Iterator[Text]:
    yield one_line(f"{series.metric} of {series.case} on {series.testbed}", "bold")
    rows = []
    for point in points:
        marks = [
            f"{'' if each.settled else 'suspected: '}{trade_off([each])}"
            for each in findings
            if each.commit == point.commit and each.kind != "failure"
        ]
        marks += [point.reason] if point.reason else []
        marks += ["new method or version"] if point.breaks else []
        marks += [describe_environment(point.environment_changes)] if point.environment_changes else []
        marks += [f"after {numbers.counted(point.gap, 'unmeasured commit')}"] if point.gap else []
        marks += [f"{point.runs} runs"] if point.runs > 1 else []
        date = f"{point.time:%F}" if point.time else ""
        rows.append(
            (point.commit[:8], date, _quantity(point.value, series) or point.status, "; ".join(marks))
        )
    yield from table_lines(("commit", "date", "value", "marks"), rows)


def _quantity(value: float | None, series: Series) -> str | None:
    return None if value is None else numbers.quantity(value, series.unit or "")

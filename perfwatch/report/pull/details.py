"""Every metric of a case, and why its verdict is what it is. Nothing here guesses at a cause."""

from collections.abc import Sequence

from perfwatch.analysis.cost.tokens import COST_METRIC
from perfwatch.model.comparison import Row
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers
from perfwatch.report.comparison import line_of
from perfwatch.report.pull import markdown
from perfwatch.report.pull.cases import Case
from perfwatch.report.pull.table import COLUMNS, LONGEST_LABEL, figures_of, label_of, metric_name, status_of

MOST_METRICS = 40
MOST_REASONS = 6
_COLUMNS = {title: side for title, side in COLUMNS.items() if title != "Case"}
_COLUMNS |= {"Could see": "--:", "Verdict": ":--"}


def explain(case: Case, rows: Sequence[Row]) -> str:
    ordered = sorted(rows, key=lambda row: (row is not case.decisive, not row.verdict.is_change))
    measured = [row for row in ordered if row.head is not None or row.base is not None]
    lines = [
        markdown.table_row([label_of(row, rows), *figures_of(row), _share(row.detectable), line_of(row).word])
        for row in measured[:MOST_METRICS]
    ]
    unlisted = len(measured) - len(lines)
    telling = [row for row in ordered if row is case.decisive or row.gating or row.reason]
    reasons = [f"{metric_name(row)}: {why(row)}" for row in telling[:MOST_REASONS]]
    overview = _extent(measured) + _method(case.decisive, rows)
    return markdown.blocks(
        f"{markdown.code(case.name)}: {status_of(case)}. {overview}".strip(),
        markdown.table(_COLUMNS, lines),
        markdown.bullets(
            reasons + [f"{numbers.counted(unlisted, 'more metric')} left out."] * bool(unlisted)
        ),
    )


def _extent(measured: Sequence[Row]) -> str:
    moved = sum(row.verdict.is_change for row in measured)
    return f"{moved:,} of {numbers.counted(len(measured), 'metric')} moved. " if measured else ""


def _method(decisive: Row, rows: Sequence[Row]) -> str:
    methods = list(dict.fromkeys(row.method for row in rows if row.method and row.metric != COST_METRIC))
    named = markdown.listed([markdown.code(each, LONGEST_LABEL) for each in methods[:4]], len(methods))
    processes = f"{decisive.processes:,} process{'es' * (decisive.processes != 1)} a side"
    facts = [f"by {named}"] * bool(named) + [f"in {processes}"] * bool(decisive.processes)
    return f"Measured {', '.join(facts)}." if facts else ""


def why(row: Row) -> str:
    """The interval against the threshold and the tolerance, and any reason that was recorded."""
    rule = _rule(row)
    if row.reason:
        return f"{rule or line_of(row).word}; {markdown.quoted(row.reason)}."
    return f"{rule or line_of(row).word}."


def _rule(row: Row) -> str | None:
    _, change, interval = figures_of(row)
    threshold = "threshold" if row.threshold is None else f"{_share(row.threshold)} threshold"
    tolerance = "tolerance" if row.tolerance is None else f"±{_share(row.tolerance)} tolerance"
    if row.verdict.is_change:
        alarm = "" if row.gating else "; this metric raises no alarm"
        if row.change is None:
            return f"{line_of(row).word}, with no percentage since a side is not above zero{alarm}"
        clear = f", and its interval ({interval}) is clear of zero" if row.interval else ""
        return f"{line_of(row).word}, since {change} is past the {threshold}{clear}{alarm}"
    if row.interval is None:
        return None
    if row.verdict is Verdict.UNCHANGED:
        return f"unchanged, since no change was shown and its interval ({interval}) is inside the {tolerance}"
    is_inside = row.tolerance is not None and max(map(abs, row.interval)) <= row.tolerance
    if row.verdict is not Verdict.INCONCLUSIVE or is_inside:
        return None
    wide = f"inconclusive, since its interval ({interval}) reaches past the {tolerance}"
    if min(row.interval) <= 0 <= max(row.interval):
        return f"{wide}, yet includes zero"
    if row.threshold is not None and abs(row.change or 0) <= row.threshold:
        return f"{wide}, yet {change} is within the {threshold}"
    return None if row.reason else f"{wide}, yet {change} falls short of the certainty that a change needs"


def _share(share: float | None) -> str:
    return numbers.percent(share, signed=False)

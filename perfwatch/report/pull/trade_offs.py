"""A case that got better in one way and worse in another, in words."""

from collections.abc import Sequence

from perfwatch.analysis.cost.tokens import COST_METRIC, COST_UNIT
from perfwatch.model.comparison import Row
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers
from perfwatch.report.alerts import MOST_PHRASES, SPEEDS, describe_move, describe_speed
from perfwatch.report.comparison import RESTATED
from perfwatch.report.pull import markdown
from perfwatch.report.pull.table import metric_name

# What speed and power come to.
_EFFECTS = {"energy_per_request": "J/request", "energy_per_call": "J/call", COST_METRIC: COST_UNIT}


def is_trade_off(rows: Sequence[Row]) -> bool:
    return {_is_gain(row) for row in _moved(rows)} >= {True, False}


def describe_trade_off(rows: Sequence[Row]) -> str:
    """Such as "15% faster and 20% more power. Net: 4.3% more J/request and 13% lower $/M tokens"."""
    moved = _moved(rows)
    speed = next((row for name in SPEEDS for row in moved if row.metric == name), None)
    others = [row for row in moved if row.metric not in (*SPEEDS, *_EFFECTS)]
    causes = [describe_speed(speed.change or 0, speed.verdict)] if speed else []
    causes += [describe_move(row.change or 0, metric_name(row), row.unit) for row in others[:MOST_PHRASES]]
    known = {row.metric: row for row in rows if row.change is not None}
    effects = [_effect(known[metric]) for metric in _EFFECTS if metric in known]
    sentences = markdown.listed(causes, len(others) + bool(speed)), markdown.listed(effects, len(effects))
    return ". Net: ".join(filter(None, sentences))


def _moved(rows: Sequence[Row]) -> list[Row]:
    return [
        row
        for row in rows
        if row.verdict.is_change
        and row.change is not None
        and (row.gating or not (row.metric in RESTATED or numbers.PERCENTILE.fullmatch(row.metric)))
    ]


def _is_gain(row: Row) -> bool | None:
    """More power is a price. Less is no gain by itself, since a stalled card draws less too."""
    if row.verdict is Verdict.CHANGED:
        return False if row.metric == "power" and (row.change or 0) > 0 else None
    return row.verdict is Verdict.IMPROVEMENT


def _effect(row: Row) -> str:
    if row.verdict.is_change:
        return describe_move(row.change or 0, _EFFECTS[row.metric], row.unit)
    return f"{'no' if row.verdict is Verdict.UNCHANGED else 'no sure'} change in {_EFFECTS[row.metric]}"

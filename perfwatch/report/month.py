"""The month's figure as Markdown and as CSV. Users' names stay text in both."""

import re
from collections.abc import Iterable, Iterator, Sequence

from perfwatch.model.cost import MonthlyCost
from perfwatch.report import numbers
from perfwatch.report.cost import money, terms, volume
from perfwatch.report.spreadsheet import csv_text, inert
from perfwatch.report.text import one_line

_COLUMNS = (
    *("project", "month", "modelled_usd", "previous_month", "previous_modelled_usd"),
    *("change_usd", "code_usd", "environment_usd", "price_usd", "kwh", "reason", "assumptions"),
)
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")  # an underscore inside a word is none
_LINKED = re.compile(r"@|(?<=\w):(?=//)|(?<=www)\.", re.I)


def as_markdown(cost: MonthlyCost) -> str:
    return "\n".join(_markdown_lines(cost))


def _markdown_lines(cost: MonthlyCost) -> Iterator[str]:
    yield f"# Modelled cost of {_escaped(cost.project)} in {cost.month}\n"
    if cost.dollars is None:
        yield f"There is no figure: {_escaped(cost.reason or '')}."
    else:
        energy = "" if cost.kwh is None else f", and {numbers.number(cost.kwh)} kWh of measured energy"
        yield f"**{money(cost.dollars)}**{energy}. This is a model, not a bill."
        if cost.change is None:
            yield f"\nThere is nothing to compare it with: {_escaped(cost.reason or '')}."
    if cost.change:
        parts = [(name, money(getattr(cost.change, name), True)) for name in ("code", "environment", "price")]
        yield from _table(
            ("", "dollars"),
            [(cost.previous_month, money(cost.previous_dollars)), *parts, (cost.month, money(cost.dollars))],
        )
        yield f"\nThe change from {cost.previous_month} is {money(cost.change.total, True)}."
    if not cost.mix:
        return
    yield "\n## Traffic"
    yield from _table(
        ("case", "testbed", "a month", cost.previous_month, cost.month),
        (
            (_escaped(p.case), _escaped(p.testbed), volume(p), money(p.previous_dollars), money(p.dollars))
            for p in cost.mix
        ),
    )
    if cost.level_changes:
        yield "\n## Changes of level"
        yield from _table(
            ("day", "case", "testbed", "for each token or request", "booked as", "why"),
            (
                (
                    str(each.day),
                    _escaped(each.case),
                    _escaped(each.testbed),
                    f"{numbers.percent(each.change)} {each.quantity}",
                    each.cause,
                    f"commit {each.commit[:10]}" if each.commit else _escaped(each.detail or ""),
                )
                for each in cost.level_changes
            ),
        )
    if cost.prices:
        yield "\n## Prices"
        rows = ((_escaped(price.testbed), str(price.since), terms(price)) for price in cost.prices)
        yield from _table(("testbed", "since", "terms"), rows)
    yield "\n## Assumptions\n"
    yield from (f"- {_escaped(assumption)}" for assumption in cost.assumptions)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield ""
    for row in (header, ["---"] * len(header), *rows):
        yield f"| {' | '.join(row)} |"


def _escaped(text: str) -> str:
    """GitHub finds mentions and links after it undoes escapes, so a word joiner breaks those."""
    return _LINKED.sub("\\g<0>\u2060", _MARKUP.sub(r"\\\g<0>", one_line(text).plain))


def as_csv(cost: MonthlyCost) -> str:
    """One row, so that months can be stacked. A figure that is unavailable is an empty cell."""
    change = cost.change
    parts = (change.total, change.code, change.environment, change.price) if change else (None,) * 4
    priced = [f"{price.testbed} from {price.since}: {terms(price)}." for price in cost.prices]
    served = [f"{each.case} on {each.testbed}: {volume(each)} a month." for each in cost.mix]
    row = (
        *(inert(cost.project), cost.month, _decimal(cost.dollars), cost.previous_month),
        *map(_decimal, (cost.previous_dollars, *parts, cost.kwh)),
        *map(inert, (cost.reason or "", " ".join([*cost.assumptions, *served, *priced]))),
    )
    return csv_text([_COLUMNS, row]).removesuffix("\n")


def _decimal(value: float | None) -> str:
    return "" if value is None else f"{value:z.2f}"

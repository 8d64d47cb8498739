"""Cases' costs as terminal text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfwatch.model.cost import Candidate, CaseCost, Cheapest, CostPoint, Outcome, Per, UnitCost
from perfwatch.report import numbers
from perfwatch.report.text import one_line, plain, table_lines

_OUTCOMES: dict[Outcome, str] = {
    "within": "within the SLO",
    "misses": "outside it",
    "lacks_metric": "without a metric of it",
    "no_cost": "without a cost",
    "failing": "failing",
    "retired": "no longer measured",
}


def _figures(cost: UnitCost) -> tuple[str, str]:
    return numbers.number(cost.per_million_tokens), numbers.number(cost.per_request)


def cost_lines(costs: Sequence[CaseCost]) -> Iterator[Text]:
    yield from table_lines(
        ("case", "testbed", "tokens/s", "$/M tokens", "$/request", "measured", ""),
        (
            (
                c.case,
                c.testbed,
                numbers.number(c.tokens_per_second),
                *_figures(c),
                f"{c.time:%F}",
                c.reason or "",
            )
            for c in costs
        ),
    )
    yield plain("Output tokens, at each case's newest commit and today's prices.", "dim")


def history_lines(cost: CaseCost, points: Sequence[CostPoint]) -> Iterator[Text]:
    def note(point: CostPoint) -> str:
        changes = ("the price changed" * point.price_changed, "the method changed" * point.breaks)
        return "; ".join(filter(None, (*changes, point.at_prices_of_the_day.reason)))

    yield one_line(f"{cost.case} on {cost.testbed}", "bold")
    yield from table_lines(
        ("commit", "date", "$/M tokens", "$/request", "today's $/M", "today's $/request", ""),
        (
            (
                p.commit[:10],
                f"{p.time:%F}",
                *_figures(p.at_prices_of_the_day),
                *_figures(p.at_constant_prices),
                note(p),
            )
            for p in points
        ),
    )


def cheapest_lines(answer: Cheapest, per: Per) -> Iterator[Text]:
    metrics = list(dict.fromkeys(metric for each in answer.items for metric in each.observed))

    def row(each: Candidate) -> tuple[str, ...]:
        seen = (each.observed.get(metric) for metric in metrics)
        values = (numbers.quantity(one.value, one.unit) if one else numbers.NOTHING for one in seen)
        return each.case, each.testbed, *_figures(each), *values, each.why or _OUTCOMES["within"]

    yield from table_lines(
        ("case", "testbed", "$/M tokens", "$/request", *metrics, ""), map(row, answer.items)
    )
    counts = ", ".join(
        f"{answer.counts[key]} {said}" for key, said in _OUTCOMES.items() if key in answer.counts
    )
    yield plain(f"\n{numbers.counted(answer.total, 'case')}: {counts}.", "dim")
    if best := answer.cheapest:
        cost = f"${numbers.number(best.per(per))} per {'million output tokens' if per == 'token' else per}"
        said = f"Cheapest within the SLO: {best.case} on {best.testbed}, at {cost}."
        yield one_line(said, "bold green")
    else:
        yield plain("No case with a cost is within the SLO.", "bold yellow")

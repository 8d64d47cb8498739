"""Two commits, or a pull request: from a stored comparison if there is one, and else from history."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from perfwatch.analysis.cost.tokens import with_cost
from perfwatch.errors import InvalidError
from perfwatch.model.comparison import ID_PATTERN, Comparison, Outcome, Row
from perfwatch.model.fields import Name
from perfwatch.model.verdict import Verdict
from perfwatch.report import comparison as view
from perfwatch.report import differences, exports
from perfwatch.server.access import Store
from perfwatch.server.dashboard.desk import AtDesk, Desk
from perfwatch.server.dashboard.inputs import Paged, Typed
from perfwatch.server.dashboard.visitor import Visiting
from perfwatch.store import comparisons, history
from perfwatch.tracking.browsing import causes
from perfwatch.tracking.browsing.contrast import Apart, Contrast
from perfwatch.tracking.browsing.places import as_hash, newest_measured, place_of
from perfwatch.tracking.fleet.roster import served_testbeds
from perfwatch.tracking.operations.operation import Visit
from perfwatch.tracking.pulls.pricing import priced

PAGE_SIZE = 50
COMMITS_SUGGESTED = 50
_WORST_FIRST: list[Outcome] = ["regressed", "unjudged", "passed"]

router = APIRouter()


class Choice(Paged):
    base: Typed | None = None
    head: Typed | None = None
    pull: Typed | None = None
    testbed: Name | None = None
    history: bool = False  # even if the two were also compared side by side

    @property
    def pull_number(self) -> int | None:
        if self.pull is None:
            return None
        if number := re.fullmatch(r"(?:#|.*/pull/)?([0-9]{1,9})(?:[/#?].*)?", self.pull):
            return int(number[1])
        raise InvalidError("pull: give a pull request's number, or its address")


class Reading(Paged):
    search: Typed = ""
    metric: Name | None = None
    verdict: Verdict | None = None
    noise: bool = False
    export: Literal["csv", "md", "json"] | None = None

    def cases_in(self, comparison: Comparison) -> list[list[Row]]:
        """Worst first, and the noise too."""
        words = self.search.casefold().split()
        rows = [
            row
            for row in comparison.results
            if self.metric in (None, row.metric) and all(word in row.case.casefold() for word in words)
        ]
        return view.worst_cases_first(comparison.model_copy(update={"results": rows}))

    def shows(self, case: list[Row]) -> bool:
        return (
            view.verdict_on(case) is self.verdict if self.verdict else self.noise or not view.is_noise(case)
        )


@router.get("/compare")
def compare(desk: AtDesk) -> Response:
    asked = desk.query(Choice)
    with desk.reading() as visit:
        if asked.base and asked.head and not asked.pull:
            return _two_commits(desk, visit, asked, asked.base, asked.head)
        return _chooser(desk, visit, asked, "Give both commits." if asked.base or asked.head else None)


def _chooser(desk: Desk, visit: Visit, asked: Choice, problem: str | None, **more: Any) -> Response:
    number = asked.pull_number
    stored = comparisons.newest(
        visit.connection,
        [desk.project],
        PAGE_SIZE + 1,
        asked.offset(PAGE_SIZE),
        pull_number=number,
        probes=False,
    )
    if number is not None and len(stored) == asked.page == 1:
        return RedirectResponse(f"/comparisons/{stored[0].id}", 303)
    return desk.render(
        visit,
        "compare.html",
        **{"missing": None, "causes": None} | more,
        asked=asked,
        problem=problem,
        comparisons=stored[:PAGE_SIZE],
        has_more=len(stored) > PAGE_SIZE,
        commits=newest_measured(visit.timeline.line(), COMMITS_SUGGESTED),
        branches=filter(None, visit.timeline.branches),
    )


def _testbed_for(asked: Choice, outcomes: dict[str, Outcome]) -> str | None:
    """By default the worst, so that one's pass never hides another's regression."""
    if asked.testbed:
        return asked.testbed if asked.testbed in outcomes else None
    return min(outcomes, key=lambda label: _WORST_FIRST.index(outcomes[label]), default=None)


def _two_commits(desk: Desk, visit: Visit, asked: Choice, base_name: str, head_name: str) -> Response:
    base, head = place_of(visit.timeline, base_name), place_of(visit.timeline, head_name)
    shas = base.sha if base else as_hash(base_name), head.sha if head else as_hash(head_name)
    if all(shas) and not (asked.history and base and head):
        stored = comparisons.newest(visit.connection, [desk.project], PAGE_SIZE, base=shas[0], head=shas[1])
        newest = {each.testbed.label: each for each in reversed(stored)}
        if chosen := _testbed_for(asked, {label: each.outcome for label, each in newest.items()}):
            return RedirectResponse(f"/comparisons/{newest[chosen].id}", 303)
    if base is None or head is None:
        unknown = head_name if base else base_name
        problem = f"No stored history has a commit or a branch “{unknown}”."
        found = shas[0] and shas[1] and causes.of_commits(visit, shas[0], shas[1], asked.testbed)
        return _chooser(desk, visit, asked, problem, causes=found)
    if base.sha == head.sha:
        return _chooser(desk, visit, asked, "The base and the head are the same commit.")
    measured = history.measured(visit.connection, visit.project.id, [base.sha, head.sha])
    testbeds = sorted(label for label, sha in measured if sha == base.sha and (label, head.sha) in measured)
    served = served_testbeds(visit.connection, visit.project, visit.now)
    contrasts = {label: Contrast(visit, base, head, label) for label in testbeds}
    outcomes = {label: each.comparison.outcome() for label, each in contrasts.items()}
    if (testbed := _testbed_for(asked, outcomes)) is None:
        where = f"on {asked.testbed}" if asked.testbed else "on one testbed"
        missing = {"base": base.sha, "head": head.sha, "served": served}
        problem = f"The two were not both measured {where}."
        found = causes.of_commits(visit, base.sha, head.sha, asked.testbed)
        return _chooser(desk, visit, asked, problem, missing=missing, causes=found)
    contrast = contrasts[testbed]

    def opening(position: int) -> str:
        series = contrast.pairs[position].series.id
        return desk.url(f"/series/{series}/distributions", base=base.sha, head=head.sha)

    return _comparison(desk, visit, contrast.comparison, opening, contrast.apart(outcomes, testbed in served))


@router.get("/comparisons/{comparison_id}")
def stored_comparison(
    visitor: Visiting, database: Store, comparison_id: Annotated[str, Path(pattern=ID_PATTERN)]
) -> Response:
    readable = visitor.readable()
    with database.reading() as connection:
        stored = comparisons.load(connection, comparison_id, readable)
    desk = Desk(visitor, stored.project)
    with desk.reading() as visit:
        return _comparison(
            desk, visit, stored, lambda at: desk.url(f"/comparisons/{stored.id}/rows/{at}"), None
        )


def _comparison(
    desk: Desk, visit: Visit, judged: Comparison, opening: Callable[[int], str], apart: Apart | None
) -> Response:
    """`opening` gives the address of the distributions behind the row at a position."""
    asked, pricing = desk.query(Reading), priced(visit.pricing, judged)
    comparison = with_cost(judged.model_copy(update={"gpu_hour_price": pricing.gpu_hour_price}))
    cases = asked.cases_in(comparison)
    shown = list(filter(asked.shows, cases))
    name = f"perfwatch-{comparison.base.sha[:8]}-{comparison.head.sha[:8]}"
    if asked.export == "csv":
        table = exports.as_csv(comparison, shown if asked.verdict else cases, not apart)
        saved = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
        # Without the byte order mark, Excel misreads µ and ×.
        return Response(table.encode("utf-8-sig"), headers=saved, media_type="text/csv; charset=utf-8")
    if asked.export == "md":
        return PlainTextResponse(exports.as_markdown(comparison, shown, not apart))
    if asked.export == "json":
        return Response(comparison.model_dump_json(), media_type="application/json")
    page, positions = (
        shown[asked.offset(PAGE_SIZE) :][:PAGE_SIZE],
        {id(row): at for at, row in enumerate(judged.results)},
    )
    is_own_price = pricing.gpu_hour_price == judged.gpu_hour_price
    return desk.render(
        visit,
        "comparison.html",
        asked=asked,
        comparison=comparison,
        headline=view.headline_of(comparison),
        is_doubtful=any(
            view.verdict_on(rows) is Verdict.INCONCLUSIVE and not view.is_noise(rows) for rows in cases
        ),
        impact=pricing.impact,
        apart=apart,
        differences=differences,
        causes=causes.of_comparison(visit, judged, is_stored=not apart),
        in_history=not (apart or judged.head.dirty or judged.varied)
        and all(map(visit.timeline.line_with, (judged.base.sha, judged.head.sha))),
        counts=sorted(
            Counter(map(view.verdict_on, cases)).items(), key=lambda each: list(Verdict).index(each[0])
        ),
        hidden=len(cases) - len(shown),
        cases=[view.case_view(rows, folding=not asked.metric) for rows in page],
        paging=(asked.page, PAGE_SIZE, len(shown)),
        opening=lambda row: opening(positions[id(row)]) if id(row) in positions else None,
        metrics=sorted({row.metric for row in comparison.results}),
        footnotes=[*view.assumptions_of(comparison, is_own_price), *comparison.notes],
    )

"""Cost and energy over time, the frontier of cost against latency, and prices."""

import math
from datetime import date
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import Field

from perfwatch.model.fields import Id, Name
from perfwatch.model.price import Owned, PriceRequest, Rented
from perfwatch.server.dashboard.desk import AtDesk, Submitted
from perfwatch.server.dashboard.inputs import Input, Typed
from perfwatch.server.dashboard.series import Stretch
from perfwatch.store import prices as stored_prices
from perfwatch.tracking.browsing import spending
from perfwatch.tracking.browsing.catalogue import SeriesFilter
from perfwatch.tracking.browsing.charts import Charting
from perfwatch.tracking.browsing.metrics import COST, energy_of, throughput_of
from perfwatch.tracking.browsing.overview import headline_of, main_case
from perfwatch.tracking.cost.cases import serving_cases
from perfwatch.tracking.cost.price_book import today
from perfwatch.tracking.operations import prices
from perfwatch.tracking.operations.costs import get_monthly_cost
from perfwatch.tracking.operations.series import find_series
from perfwatch.tracking.timeline import TrackedCase

PAGE_SIZE = 25
MOST_CASES_OFFERED = 200
MOST_PLOTTED = 500

router = APIRouter()


class History(Stretch):
    series: Id | None = None
    prices_of: date | None = None


class Weighing(Stretch):
    search: Typed = ""
    latency: Name | None = None
    slo: float | None = Field(default=None, gt=0, le=10**9, description="Milliseconds.")


class Terms(Input):
    kind: Literal["rented", "owned"]
    testbed: Name
    since: date | None = None
    utilisation: float = Field(default=100, ge=0.1, le=100, description="Percent.")
    gpus: int | None = None


def _series_for(case: TrackedCase) -> int:
    return case.series(throughput_of(case) or next(iter(case.members))).id


@router.get("/cost")
def cost(desk: AtDesk) -> Response:
    asked = desk.query(History)
    with desk.reading() as visit:
        line = visit.timeline.line()
        case = find_series(visit.timeline, asked.series)[0] if asked.series else main_case(visit)
        metrics = list(filter(None, [COST, energy_of(case) if case else None]))
        day = asked.prices_of or today()
        charting = case and Charting(visit, line, asked.span_on(line), [case], metrics, prices_of=day)
        offered = [*filter(None, [case]), *serving_cases(visit.timeline, "*", "*")[:MOST_CASES_OFFERED]]
        return desk.render(
            visit,
            "cost.html",
            asked=asked,
            prices_of=day,
            line=line,
            series=case and _series_for(case),
            cases={_series_for(each): each for each in offered},
            headline=case and headline_of(visit, case),
            chart=charting and charting.chart(),
            moves=spending.moves_in(charting) if charting else [],
            month=get_monthly_cost.function(visit),
        )


@router.get("/cost/frontier")
def frontier(desk: AtDesk) -> Response:
    asked = desk.query(Weighing)
    with desk.reading() as visit:
        serving = serving_cases(visit.timeline, "*", "*")
        cases = list(filter(SeriesFilter(asked.search).admits, serving))
        latencies = spending.latencies_in(cases)
        latency = asked.latency or next(iter(latencies), "time")
        choices, others = spending.choices_among(
            visit, cases, latency, asked.slo / 1000 if asked.slo else math.inf
        )
        plotted = sorted(enumerate(choices, 1), key=lambda each: not each[1].is_on_frontier)
        return desk.render(
            visit,
            "frontier.html",
            asked=asked,
            has_cases=bool(serving),
            latency=latency,
            latencies=list(dict.fromkeys([*latencies, latency])),
            cheapest=next((each for each in choices if each.candidate.outcome == "within"), None),
            choices=choices[asked.offset(PAGE_SIZE) :][:PAGE_SIZE],
            paging=(asked.page, PAGE_SIZE, len(choices)),
            others=others,
            plot=[
                {
                    "row": row,
                    "name": f"{each.candidate.case} on {each.candidate.testbed}",
                    "url": desk.url("/cost", series=each.candidate.series),
                    "milliseconds": each.latency * 1000,
                    "cost": each.cost,
                    "within": each.candidate.outcome == "within",
                    "frontier": each.is_on_frontier,
                }
                for row, each in plotted[:MOST_PLOTTED]
            ],
        )


@router.get("/cost/prices")
def price_list(desk: AtDesk) -> Response:
    with desk.reading() as visit:
        line = visit.timeline.line()
        times = list(map(line.time, line.runs_at))
        stored = stored_prices.prices_of(visit.connection, visit.project.id)
        return desk.render(
            visit,
            "prices.html",
            prices=stored,
            testbeds=sorted(
                {*stored_prices.gpu_counts(visit.connection, visit.project.id), *(p.testbed for p in stored)}
            ),
            # A first price should cover the history that there is.
            since=today() if stored or not times else min(today(), min(times).date()),
            mix=prices.get_traffic.function(visit).mix,
        )


@router.post("/cost/prices")
def set_price(form: Submitted) -> Response:
    terms = form.read(Terms)
    given = terms.model_dump(exclude={"kind", "utilisation"})
    basis = form.read(Rented) if terms.kind == "rented" else form.read(Owned)
    form.perform(
        prices.set_price, body=PriceRequest(**given, basis=basis, utilisation=terms.utilisation / 100)
    )
    return form.go_back("priced")


@router.post("/cost/prices/{price_id}/removal")
def remove_price(form: Submitted, price_id: Id) -> Response:
    form.perform(prices.remove_price, price_id=price_id)
    return form.go_back("unpriced")

"""`--plan`: the cases that a command would measure, and the time and money that they took before."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from perfwatch.caching import cached_property
from perfwatch.errors import NotFoundError
from perfwatch.measure.cases import Case
from perfwatch.measure.trials.plan import PROCESSES_PER_BLOCK
from perfwatch.measure.trials.schedule import LOOKS
from perfwatch.model.fields import case_key
from perfwatch.model.forecast import Forecast, ForecastCase, Outlay
from perfwatch.model.run import Duration
from perfwatch.tracking.archive import Archive, every
from perfwatch.tracking.cost.price_book import NoCostError, PriceBook, today
from perfwatch.tracking.measuring.running import Survey
from perfwatch.tracking.operations.durations import list_durations
from perfwatch.tracking.operations.prices import list_prices

Listed = TypeVar("Listed")


@dataclass
class Forecaster:
    survey: Survey
    archive: Archive
    project: str
    gpu_hour_price: float | None  # in place of the project's prices
    _why_no_dollars: str | None = None

    def of_run(self, processes: int) -> Forecast:
        commits = [cases for cases in self.survey.missing if cases]
        # The suite is imported once to list it, and again at each commit.
        whole_blocks = math.ceil(processes / PROCESSES_PER_BLOCK) * PROCESSES_PER_BLOCK
        return self._forecast(commits, whole_blocks, sessions=1 + len(commits))

    def of_comparison(self, budget: float) -> Forecast:
        """The survey is of the head alone."""
        (cases,) = self.survey.missing
        forecast = self._forecast([cases, cases], PROCESSES_PER_BLOCK, sessions=1)
        blocks = [2 * PROCESSES_PER_BLOCK * each for each in self._seconds_a_process(cases).values()]
        # The block that confirms a change may begin just before the budget ends.
        further = min((LOOKS[-1] - 1) * sum(blocks), budget + max(blocks, default=0)) if budget else 0
        widest = max((case.gpus for case in cases if self._past(case)), default=1, key=self._gpus)
        forecast.most = _sum([forecast.total, self._outlay(further, widest)])
        return forecast

    def _forecast(self, sides: Sequence[Sequence[Case]], processes: int, sessions: int) -> Forecast:
        lacking = {case.name: None for cases in sides for case in cases if self._lacks_gpus(case)}
        sides = [[case for case in cases if not self._lacks_gpus(case)] for cases in sides]
        seconds: defaultdict[Hashable, float] = defaultdict(float)
        for cases in sides:
            each = self._seconds_a_process(cases)
            for case in cases:
                if past := self._past(case):
                    seconds[case.key] += past.once + processes * each[case.key]
        counts = Counter(case.key for cases in sides for case in cases)
        listed = [
            ForecastCase(
                benchmark=case.benchmark,
                params=case.params,
                gpus=self._gpus(case.gpus),
                sides=counts[key],
                outlay=self._outlay(seconds[key], case.gpus) if key in seconds else None,
            )
            for key, case in {case.key: case for cases in sides for case in cases}.items()
        ]
        starting = self._outlay(sessions * self.survey.seconds, 1)
        return Forecast(
            testbed=self.survey.machine.testbed,
            processes=processes,
            cases=listed,
            already_stored=sum(self.survey.already_stored),
            lacking_gpus=list(lacking),
            starting=starting,
            total=_sum([starting, *(case.outlay for case in listed if case.outlay)]),
            most=None,
            why_no_dollars=self._why_no_dollars,
        )

    def _seconds_a_process(self, cases: Sequence[Case]) -> dict[Hashable, float]:
        """A server's start is shared out among those of its cases that are selected now."""
        known = [(case, past) for case in cases if (past := self._past(case))]
        sharing = Counter(case.server_key for case, _ in known)
        return {case.key: past.each + past.server_start / sharing[case.server_key] for case, past in known}

    def _lacks_gpus(self, case: Case) -> bool:
        """Where NVML finds no card, only the case's own process can tell."""
        return 0 < len(self.survey.machine.gpus) < case.gpus

    def _gpus(self, needed: int) -> int:
        return self.survey.machine.count_for(needed) or 0

    def _past(self, case: Case) -> Duration | None:
        return self._durations.get((case.key, self._gpus(case.gpus)))

    def _outlay(self, seconds: float, needed: int) -> Outlay:
        gpus, dollars = self._gpus(needed), None
        try:
            dollars = seconds * self._dollars_a_second(gpus or 1)
        except NoCostError as error:
            self._why_no_dollars = str(error)
        return Outlay(seconds=seconds, gpu_minutes=gpus * seconds / 60, dollars=dollars)

    def _dollars_a_second(self, gpus: int) -> float:
        if self.gpu_hour_price:
            return gpus * self.gpu_hour_price / 3600
        return self._prices.tariff(self.survey.machine.testbed.using(gpus).label, today()).per_second

    @cached_property
    def _durations(self) -> dict[Hashable, Duration]:
        asked = partial(self.archive.call, self.project, list_durations, self.survey.machine.testbed.label)
        return {(case_key(each.benchmark, each.params), each.gpus or 0): each for each in _if_any(asked)}

    @cached_property
    def _prices(self) -> PriceBook:
        return PriceBook(_if_any(lambda: every(partial(self.archive.call, self.project, list_prices))))


def _if_any(ask: Callable[[], list[Listed]]) -> list[Listed]:
    """A project exists only once something is stored in it."""
    try:
        return ask()
    except NotFoundError:
        return []


def _sum(outlays: Sequence[Outlay]) -> Outlay:
    dollars = [each.dollars for each in outlays if each.dollars is not None]
    return Outlay(
        seconds=sum(each.seconds for each in outlays),
        gpu_minutes=sum(each.gpu_minutes for each in outlays),
        dollars=sum(dollars) if len(dollars) == len(outlays) else None,
    )

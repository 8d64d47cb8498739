"""Makes the comparisons that a bisection asks for: one for an agent, or all for `perfwatch bisect`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from perfwatch.analysis.bisection import conclusion_so_far, decisions, next_step
from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.build import BuildError
from perfwatch.measure.builds.prebuilt import MissingArtifactError
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.progress import Progress
from perfwatch.measure.repository import Revision
from perfwatch.model.bisection import Bisection, Probe, ProbeResult, Reading, Search
from perfwatch.model.comparison import Comparison, ComparisonWithRuns
from perfwatch.model.fields import case_key
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.caveats import SuiteError
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.comparing import compare_revisions

# Longer than a pull request's: an inconclusive verdict here wastes the whole search.
BUDGET_SECONDS = 600


def measure_probe(
    probe: Probe,
    suite: Revision,
    choices: Choices,
    selection: Selection,
    settings: Settings,
    progress: Progress,
    machine: Machine | None = None,
) -> ComparisonWithRuns:
    """Raises BuildError if neither side builds or one has no artifact, and SuiteError for an unknown case."""
    flags = choices.flags.over(ProjectConfig(budget=BUDGET_SECONDS))
    if probe.tolerance is not None:
        flags = flags.model_copy(update={"tolerance": probe.tolerance})
    if probe.cases:
        selection = replace(selection, keys={case_key(case.benchmark, case.params) for case in probe.cases})
    try:
        return compare_revisions(
            choices.repository.revision(probe.base),
            choices.repository.revision(probe.head),
            replace(choices, flags=flags, notes=list(choices.notes)),
            selection,
            settings,
            progress,
            machine,
            suite=suite,
            processes=probe.processes,
            purpose="confirmation" if probe.stage == "confirm" else "bisection",
        )
    except MissingArtifactError as error:  # the search goes round it, as round a commit that does not build
        raise BuildError(str(error)) from None


def search_between(good: Revision, bad: Revision) -> Search:
    repository = bad.repository
    if good.sha == bad.sha:
        raise PerfwatchError(f"{good.label} and {bad.label} are the same commit")
    fork_point, _ = repository.pair(f"{good.sha}...{bad.sha}", None)
    if fork_point.sha == bad.sha:
        raise PerfwatchError(f"{bad.label} is older than {good.label}. Give the older commit first")
    if fork_point.sha != good.sha:
        raise PerfwatchError(
            f"{good.label} is not an ancestor of {bad.label}. Start from their merge base, {fork_point.short}"
        )
    listed = repository.git("rev-list", "--parents", f"{good.sha}..{bad.sha}", "--").splitlines()
    parents = {commit: others for commit, *others in map(str.split, listed)}
    return Search(good=good.sha, bad=bad.sha, parents=parents, symptoms=[])


@dataclass
class LocalBisection:
    search: Search
    measure: Callable[[Probe], ComparisonWithRuns]
    store: Callable[[ComparisonWithRuns], None]
    report: Callable[[ProbeResult], None]

    def __post_init__(self) -> None:
        self.comparisons: dict[str | None, Comparison] = {}
        self._readings: list[Reading] = []
        self._results: list[ProbeResult] = []

    def run(self) -> Bisection:
        """After Ctrl-C, or an error once the change is confirmed, it returns the range so far."""
        started, interrupted = time.monotonic(), False
        try:
            while isinstance(step := next_step(self.search, self._readings), Probe):
                self._take(step)
            conclusion = step
        except KeyboardInterrupt:
            interrupted = True
            conclusion = conclusion_so_far(self.search, self._readings, "the search was interrupted")
        except (PerfwatchError, OSError) as error:
            if not self._readings:
                raise
            conclusion = conclusion_so_far(self.search, self._readings, f"the search stopped: {error}")
        return Bisection(
            culprit=conclusion.culprit,
            conclusion=conclusion,
            probes=self._results,
            seconds=time.monotonic() - started,
            interrupted=interrupted,
        )

    def _take(self, probe: Probe) -> None:
        reading = self._read(probe)
        self._readings.append(reading)
        decision = decisions(self.search, self._readings)[-1]
        self._results.append(ProbeResult(**dict(reading), decision=decision))
        self.report(self._results[-1])

    def _read(self, probe: Probe) -> Reading:
        try:
            measured = self.measure(probe)
        except (BuildError, SuiteError):
            if probe.stage == "confirm":
                raise
            return Reading(probe=probe, comparison=None, rows=[])
        comparison = self.comparisons[measured.comparison.id] = measured.comparison
        self.store(measured)
        if comparison.interrupted:
            raise KeyboardInterrupt
        return Reading(probe=probe, comparison=comparison.id, rows=comparison.results)

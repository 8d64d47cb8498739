"""`perfwatch demo`: measures a scratch repository's history and three of its commits, and prices them."""

import importlib.util
import re
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.interpreter import inherited_variables
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.progress import Progress, Step
from perfwatch.measure.repository import Revision
from perfwatch.measure.workers.reuse import Reuse
from perfwatch.model.alert import Alert
from perfwatch.model.comparison import Comparison
from perfwatch.model.fields import case_name
from perfwatch.model.price import PriceRequest, Rented
from perfwatch.model.run import Commit, Run
from perfwatch.model.traffic import TrafficRequest, VolumeRequest, WeightRequest
from perfwatch.settings import Settings
from perfwatch.tracking.archive import Archive
from perfwatch.tracking.first_steps.demo_commits import (
    CHANGES,
    HARMLESS,
    PROJECT,
    SLOWDOWN,
    SPEED_UP,
    Change,
    build_repository,
)
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.comparing import compare_revisions
from perfwatch.tracking.measuring.lining_up import measure_lined_up
from perfwatch.tracking.operations import alerts, prices

# One case of each kernel, at its GPU shape or its CPU one.
KERNELS = re.compile(
    r"Gemm.*=(bf16|fp32), tokens=1, kernels=torch|\.RmsNorm.*=(8192|64),"
    r"|DenseDecode.*=(16x4096|2x512), backend=flash"
)
TORCH = "torch>=2.11"  # as in the extra `suites`
GPU_HOUR_PRICE, CPU_HOUR_PRICE = 2.50, 0.10
MONTHLY_TOKENS = 20e9
EXTRA_SECONDS = 15  # for each comparison's undecided cases
HURRY_AFTER = 110  # seconds into the demo; a slow machine then does without extra time
MOST_REPEATS = 3  # of a history in which noise hides the slowdown


@dataclass(frozen=True)
class Workload:
    model: str
    decoding: re.Pattern[str]  # the one case that every commit of the history has
    other_batches: re.Pattern[str]  # for the last commit, to set cost against latency
    processes: int  # for each commit
    price: float  # of an hour


# A GPU's processes agree closely, and each takes seconds to read its energy. A CPU's are noisy and quick.
ON_GPU = Workload(
    "1b", re.compile(r"Generate.*batch=8\b"), re.compile(r"Generate.*batch=(1|64)\b"), 1, GPU_HOUR_PRICE
)
ON_CPU = Workload(
    "tiny",
    re.compile(r"Generate.*batch=1\b"),
    re.compile(r"Generate.*batch=8\b|Launching.*eager"),
    3,
    CPU_HOUR_PRICE,
)
STORIES = (
    (HARMLESS, "harmless edits. Nothing should be flagged."),
    (SPEED_UP, "a speed-up. Attention should improve."),
    (SLOWDOWN, "a slowdown. Matrix products and decoding should regress."),
)


class Demo:
    """Each method stores what it measures."""

    def __init__(
        self, repository: Path, machine: Machine, archive: Archive, settings: Settings, progress: Progress
    ) -> None:
        self._started = time.monotonic()
        self._machine, self._archive, self._settings, self._progress = machine, archive, settings, progress
        self._revisions = build_repository(repository, _stored_commits(archive))
        self._has_history = False
        self.workload = ON_GPU if machine.gpu else ON_CPU

    @property
    def history(self) -> list[Revision]:
        """From the speed-up on, which is too near the start to settle as a step."""
        return self._revisions[self._index_of(SPEED_UP) :]

    def measure_history(self) -> list[Run]:
        """Of decoding, which then gets the example price and traffic. Raises UnmeasuredError."""
        runs = self._measure(self.history, self.workload.decoding)
        self._assume_costs(runs[0])
        self._has_history = True
        return runs

    def measure_other_batches(self) -> None:
        """Raises UnmeasuredError."""
        self._measure(self.history[-1:], self.workload.other_batches)

    def compare(self, change: Change) -> Comparison:
        """With the commit before it."""
        index, decodes = self._index_of(change), change is SLOWDOWN
        base, head = self._revisions[index - 1 : index + 1]
        # Another block of energy windows would take half a minute, and the history has shown the change.
        is_slow = decodes and self._machine.gpu is not None
        hurries = is_slow or time.monotonic() - self._started > HURRY_AFTER
        measured = compare_revisions(
            base,
            head,
            self._choices(budget=0 if hurries else EXTRA_SECONDS),
            Selection([KERNELS, self.workload.decoding] if decodes else [KERNELS]),
            self._settings,
            self._progress,
            self._machine,
            suite=head,  # no commit edits it, so the base's need not be imported
        )
        self._archive.save_comparison(measured)
        return measured.comparison

    def find_alerts(self) -> list[Alert]:
        """On a busy machine, measures the history again until there is one. Raises UnmeasuredError."""
        for _ in range(MOST_REPEATS if self._has_history else 0):
            if found := self._alerts():
                return found
            self._progress(Step("No step stands out from the noise yet; measuring the history again"))
            self._measure(self.history, self.workload.decoding)
        return self._alerts()

    def _alerts(self) -> list[Alert]:
        self._archive.catch_up(PROJECT)
        return self._archive.call(PROJECT, alerts.list_alerts).items

    def _index_of(self, change: Change) -> int:
        return CHANGES.index(change) + 1

    def _choices(self, budget: float = 0) -> Choices:
        # As flags, so that the commits are the same on every machine.
        flags = ProjectConfig(
            budget=budget,
            gpu_hour_price=self.workload.price,
            env={"SUITE_MODEL": self.workload.model},
            share_processes=True,
        )
        return Choices(self._revisions[0].repository, flags)

    def _measure(self, revisions: Sequence[Revision], cases: re.Pattern[str]) -> list[Run]:
        runs = measure_lined_up(
            revisions,
            self._choices(),
            Selection([cases]),
            self._settings,
            self._machine,
            self.workload.processes,
            self._progress,
        )
        self._archive.save_runs(runs)
        return runs

    def _assume_costs(self, oldest: Run) -> None:
        testbed, result = oldest.testbed.label, oldest.results[0]
        # A month has a figure only if each of its days has a price.
        since = oldest.commit.time and oldest.commit.time.astimezone(UTC).date().replace(day=1)
        price = PriceRequest(
            basis=Rented(kind="rented", gpu_hour=self.workload.price), testbed=testbed, since=since
        )
        self._archive.call(PROJECT, prices.set_price, price)
        served = WeightRequest(case=case_name(result.benchmark, result.params), testbed=testbed)
        traffic = TrafficRequest(output_tokens=VolumeRequest(per_month=MONTHLY_TOKENS, mix=[served]))
        self._archive.call(PROJECT, prices.set_traffic, traffic)


@contextmanager
def open_demo(
    scratch: Path, repository: Path, archive: Archive, settings: Settings, progress: Progress
) -> Iterator[Demo]:
    """Checkouts and compiled kernels go into `scratch`, and stay out of the user's cache."""
    if importlib.util.find_spec("torch") is None:
        raise PerfwatchError(f"the demo needs torch: {shlex.quote(sys.executable)} -m pip install '{TORCH}'")
    apart = settings.model_copy(update={"cache_dir": scratch / "cache"})
    with closing(Reuse(scratch)) as reuse:
        machine = replace(Machine.detect(inherited_variables()), reuse=reuse)
        yield Demo(repository, machine, archive, apart, progress)


def _stored_commits(archive: Archive) -> list[Commit]:
    if all(project.name != PROJECT for project in archive.projects()):
        return []
    return [run.commit for run in archive.load_runs(PROJECT)]

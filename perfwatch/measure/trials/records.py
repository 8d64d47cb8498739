"""What has been measured of a case so far."""

from dataclasses import dataclass, field

import numpy as np

from perfwatch.analysis.difference import Block
from perfwatch.analysis.verdicts import Judgement, Limits
from perfwatch.measure.cases import Case
from perfwatch.measure.trials.metrics import Metric, Readings, condensed
from perfwatch.model.comparison import NOT_MEASURED
from perfwatch.model.fields import storable
from perfwatch.model.run import Role, Status, Telemetry

HEAD_CANNOT_RUN = "not measured, since the head cannot run it"


@dataclass(frozen=True)
class Trial:
    readings: Readings
    telemetry: Telemetry = field(default_factory=Telemetry)


@dataclass
class SideRecord:
    status: Status = "ok"
    reason: str | None = None
    blocks: list[list[Trial]] = field(default_factory=list)

    @property
    def trials(self) -> list[Trial]:
        return [trial for block in self.blocks for trial in block]

    @property
    def metrics(self) -> list[Metric]:
        return list(dict.fromkeys(metric for trial in self.trials for metric in trial.readings))

    def end(self, status: Status, reason: str) -> None:
        self.status, self.reason, self.blocks = status, storable(reason), []


@dataclass(eq=False)
class CaseRecord:
    case: Case
    sides: dict[Role, SideRecord]
    limits: Limits = field(default_factory=Limits)
    unavailable: dict[Metric, str] = field(default_factory=dict)
    judgements: dict[Metric, Judgement] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    passing_failure: str | None = None  # of one of the head's processes, which later ones did not repeat
    fails_only_among_others: bool = False  # so that one more execution, by itself, would show nothing
    planning_seconds: float = 0  # which further blocks do not spend again
    exhausted: bool = False  # more trials would not help
    rank: int = 0  # under a time limit, the lowest go first
    is_left_out: bool = False

    @property
    def running(self) -> list[Role]:
        return [role for role, side in self.sides.items() if side.status == "ok"]

    @property
    def parts(self) -> list["CaseRecord"]:
        """The cases that its trials give verdicts on."""
        return [self]

    def end_unmeasured(self, reason: str) -> None:
        for side in self.sides.values():
            if side.status == "ok" and not side.blocks:
                side.end("unavailable", reason)

    def leave_out(self, why: str) -> None:
        self.is_left_out = True
        for side in self.sides.values():
            side.end("skipped", f"{NOT_MEASURED}: {why}")

    def paired_blocks(self, metric: Metric) -> list[Block]:
        """The blocks in which every trial of both sides has this metric, measured by the same method."""
        pairs = zip(self.sides["base"].blocks, self.sides["head"].blocks, strict=False)
        return [
            _stacked(base, head, metric)
            for base, head in pairs
            if all(metric in trial.readings for trial in (*base, *head))
        ]


def _stacked(base: list[Trial], head: list[Trial], metric: Metric) -> Block:
    """A wrapped tool chooses how many samples it takes, and both sides must be trimmed alike."""
    readings = [trial.readings[metric] for trial in (*base, *head)]
    fewest = min(samples.size for samples in readings)
    stacked = np.stack([condensed(samples, fewest) for samples in readings])
    return stacked[: len(base)], stacked[len(base) :]

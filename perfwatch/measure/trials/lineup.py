"""A rig for many commits at once: a block holds one trial of each, and they take turns."""

from collections.abc import Sequence
from dataclasses import replace

from perfwatch.measure.builds.sides import Side
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.trials.plan import Plan, Slot
from perfwatch.measure.trials.records import CaseRecord, SideRecord, Trial
from perfwatch.measure.trials.rig import SCOUT, Rig
from perfwatch.measure.workers.launcher import Launcher


class Lineup(Rig):
    """All count as the head, so a failure of one is the whole record's.

    The last side sizes the trials, runs any setup_cache, and alone has its output checked.
    """

    def __init__(self, launcher: Launcher, sides: Sequence[Side], machine: Machine) -> None:
        super().__init__(launcher, {"head": sides[-1]}, machine)
        self._lined_up = sides
        self._wanted_together = len(sides)

    def _slots(self, record: CaseRecord) -> list[Slot]:
        return [("head", number) for number in range(len(self._lined_up))]

    def _side_in(self, slot: Slot) -> Side:
        return self._lined_up[-1 if slot[1] == SCOUT else slot[1]]

    def _take_trials(self, record: CaseRecord, plan: Plan) -> dict[Slot, Trial]:
        trials = super()._take_trials(record, plan)
        return {slot: trials[slot] for slot in self._slots(record)}


def share_of(record: CaseRecord, number: int) -> CaseRecord:
    """One side's part of what a lineup measured."""
    blocks = [[block[number]] for block in record.sides["head"].blocks]
    return replace(record, sides={"head": SideRecord(blocks=blocks)})

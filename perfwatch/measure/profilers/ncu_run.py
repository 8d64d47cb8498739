"""One call of a case under Nsight Compute, and what came of it."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from perfwatch.errors import InvalidError
from perfwatch.formats.metrics import TIME
from perfwatch.formats.ncu_facts import detailed_launches, facts_of
from perfwatch.formats.source import LARGEST_FILE, Source
from perfwatch.formats.tools import ncu as ncu_format
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.cases import Case
from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.logs import tail
from perfwatch.measure.profilers.mangling import is_same_kernel
from perfwatch.measure.profilers.ncu_program import Refusal, counting, errors_in, refusal_in
from perfwatch.measure.profilers.one_call import OneCall
from perfwatch.model.explanation import KernelFacts


class NcuRun:
    """It starts at once. Whoever makes it must close its `call`."""

    def __init__(
        self, ncu: str, selection: Sequence[str], side: Side, case: Case, cards: Cards | None, scratch: Path
    ) -> None:
        folder = Path(tempfile.mkdtemp(prefix=f"ncu-{side.role}-", dir=scratch)).absolute()
        # Apart, so that nothing which the case prints can spoil the table.
        self._report, self._output = folder / "report.csv", folder / "output.log"
        self.launches: list[ncu_format.Launch] = []
        self._unreadable: str | None = None
        self.timed_out = False
        command = [ncu, *selection, *counting(ncu, side.checkout.variables, self._report)]
        self.call = OneCall(side, case, cards, folder, command, self._output)

    @property
    def refusal(self) -> Refusal | None:
        """Known while it still runs: ncu lets the case go on without counters."""
        return refusal_in(self._said())

    def read(self) -> None:
        """Once it has ended."""
        source = Source(self._written().encode())
        try:
            if ncu_format.FORMAT.recognises(source):
                self.launches = list(detailed_launches(source))
        except InvalidError as error:
            self._unreadable = str(error)

    @property
    def failure(self) -> str | None:
        """The end of a sentence that starts with the side."""
        if self.timed_out:
            return "ncu timed out"
        if self.call.problem:
            return f"the case, under ncu, {self.call.problem}"
        if errors := errors_in(self._said()):
            return f"ncu failed: {errors[0]}"
        if self.call.crash:
            return "; ".join([f"ncu failed ({self.call.crash})", *tail(self._output, lines=1).splitlines()])
        return self._unreadable and f"ncu's report cannot be read: {self._unreadable}"

    def _said(self) -> str:
        """Errors in its flags come before it has opened the report."""
        return f"{self._written()}\n{tail(self._output, lines=20)}"

    def _written(self) -> str:
        with suppress(FileNotFoundError), self._report.open("rb") as report:
            return report.read(LARGEST_FILE).decode(errors="replace")
        return ""


def with_counters(traced: KernelFacts, launches: Sequence[ncu_format.Launch]) -> KernelFacts:
    """Those of the longest launch that has its name and shape, if any has."""
    for launch in sorted(launches, key=lambda launch: -(launch.readings.get(TIME) or 0)):
        found = facts_of(launch)
        has_shape = traced.grid in (None, found.grid) and traced.block in (None, found.block)
        if has_shape and found.counters and is_same_kernel(launch.case.benchmark or "", traced.full_name):
            known = traced.model_dump(exclude={"counters", "stalls"}, exclude_none=True)
            return found.model_copy(update=known)
    return traced

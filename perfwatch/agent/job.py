"""The measuring process: `python -m perfwatch.agent.job FOLDER`. It has no token, and talks to no service."""

import gc
import os
import re
import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perfwatch.agent.building import BUILD_ONLY, build
from perfwatch.agent.order import ORDER, Order, ended, room_for_harvest
from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.build import BuildError
from perfwatch.measure.builds.prebuilt import MissingArtifactError
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig, parse_pattern
from perfwatch.measure.progress import Step
from perfwatch.measure.repository import Repository, Revision
from perfwatch.model.comparison import ComparisonWithRuns
from perfwatch.model.fields import case_key
from perfwatch.model.job import Assignment, Harvest
from perfwatch.model.run import Run
from perfwatch.model.series import CaseName
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.bisecting import measure_probe
from perfwatch.tracking.measuring.caveats import SuiteError
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.comparing import compare_revisions
from perfwatch.tracking.measuring.running import HistoryJob
from perfwatch.tracking.measuring.scoping import scope_of, whole_scope


def _log(step: Step) -> None:
    print(step.doing, flush=True)


def _only(cases: Sequence[CaseName]) -> Selection:
    return Selection(keys={case_key(case.benchmark, case.params) for case in cases})


def _named(patterns: Sequence[str]) -> Selection:
    try:
        return Selection([parse_pattern(pattern) for pattern in patterns])
    except ValueError as error:
        raise SuiteError(str(error)) from None


@dataclass(frozen=True)
class Measuring:
    assignment: Assignment
    choices: Choices
    settings: Settings

    def harvest(self) -> Harvest:
        work = self.assignment.work
        if work.base is None:
            return self.run()
        return self.profile(work.base) if work.explain else self.compare(work.base)

    def profile(self, base: str) -> Harvest:
        from perfwatch.tracking.explanations.revisions import (
            explain_revisions,  # which other jobs need not wait for
        )

        work, revision = self.assignment.work, self.choices.repository.revision
        sides, suite = (revision(base), revision(work.head.sha)), revision(work.suite or work.head.sha)
        explained = explain_revisions(
            *sides, self.choices, _only(work.explain), self.settings, _log, suite=suite
        )
        return Harvest(ending="done", explanation=explained)

    def compare(self, base: str) -> Harvest:
        work, revision = self.assignment.work, self.choices.repository.revision
        if work.probe and work.suite:
            measured = measure_probe(
                work.probe, revision(work.suite), self.choices, Selection(), self.settings, _log
            )
        else:
            measured = self._compare(revision(base), revision(work.head.sha))
        if measured.comparison.interrupted:
            raise KeyboardInterrupt
        return _voided(measured.head) or Harvest(ending="done", comparison=measured)

    def run(self) -> Harvest:
        work, control = self.assignment.work, self._control
        head = self.choices.repository.revision(work.head.sha)
        own_suite = self.choices.repository.revision(work.suite or head.sha)
        # A commit that does not build cannot list its cases, and is to fail in those that are known.
        suites = [own_suite, *filter(None, [control])]
        try:
            run = self._run(head, suites, _only(work.cases) if work.cases else self._selection)
        except BuildError as error:
            return self._machine_fault() or ended("commit_fault", error)
        statuses = {result.status for result in run.results}
        if "failed" in statuses and "ok" not in statuses:
            return self._machine_fault() or Harvest(
                ending="done", run=run, reason="no case ran at this commit"
            )
        return _voided(run) or Harvest(ending="done", run=run)

    def _compare(self, base: Revision, head: Revision) -> ComparisonWithRuns:
        work, selection, scope = self.assignment.work, self._selection, None
        if work.pull_request and work.bench:
            selection, scope = _named(work.bench), whole_scope(base, self.choices, work.pull_request)
        elif work.pull_request:
            scope = replace(scope_of(base, head, self.choices, work.pull_request), usual=selection)
            selection = Selection()
        measured = compare_revisions(base, head, self.choices, selection, self.settings, _log, scope=scope)
        if scope and scope.is_empty and self.assignment.devices:
            # The agent takes a result that names none of the job's cards for one from the CPU.
            measured.head.environment = {"gpu": self.assignment.devices[0]}
        return measured

    @property
    def _selection(self) -> Selection:
        return Selection([re.compile(pattern) for pattern in self.assignment.bench], self.assignment.tags)

    @property
    def _control(self) -> Revision | None:
        control = self.assignment.control
        return self.choices.repository.revision(control.commit) if control else None

    def _run(self, revision: Revision, suites: list[Revision], selection: Selection) -> Run:
        job = HistoryJob(self.choices, selection, self.settings, None, progress=_log, suites=suites)
        job.processes = self.assignment.work.processes or job.processes
        (measured,) = job.measure([revision])
        if measured.interrupted or measured.run is None:
            raise KeyboardInterrupt
        reasons = dict.fromkeys(each.reason for each in measured.run.results if each.status == "failed")
        print(*measured.notes, *reasons, sep="\n", flush=True)
        return measured.run

    def _machine_fault(self) -> Harvest | None:
        """Tells a broken machine from a broken commit, by building and running one that worked."""
        control, revision = self.assignment.control, self._control
        if not (control and revision):
            return None
        print(f"Nothing ran. Trying {revision.short}, where {control.case} did", flush=True)
        afresh = replace(
            self, settings=self.settings.model_copy(update={"cache_dir": Path("control").resolve()})
        )
        try:
            results = afresh._run(revision, [revision], _only([control.case])).results
        except SuiteError:  # it was measured by another suite, so it tells nothing
            return None
        except BuildError as error:
            why: object = error
        else:
            if any(result.status == "ok" for result in results):
                return None
            why = results[0].reason
        return ended("machine_fault", f"{revision.short} ran before, and fails on this machine too: {why}")


def _voided(run: Run) -> Harvest | None:
    if run.results and all(result.status == "unavailable" for result in run.results):
        return ended("machine_fault", f"nothing could be measured: {run.results[0].reason}")
    return None


def perform(order: Order, folder: Path) -> Harvest:
    assignment, work = order.assignment, order.assignment.work
    # A suspicion is tested at the threshold that raised it, unless the suite has its own.
    is_of_suspicion = work.probe or (work.explain and work.purpose != "pull_request")
    limits = ProjectConfig(threshold=assignment.threshold) if is_of_suspicion else ProjectConfig()
    try:
        choices = Choices(
            Repository(order.repository),
            ProjectConfig(project=assignment.project),
            fallback=limits,
            is_users_checkout=False,
        )
    except PerfwatchError as error:
        return ended("commit_fault", error)
    # The agent holds the cards' real locks.
    measuring = Measuring(assignment, choices, Settings(cache_dir=order.builds, lock_dir=folder))
    try:
        return measuring.harvest()
    except (SuiteError, MissingArtifactError) as error:
        return ended("commit_fault", error)
    except BuildError as error:  # of both sides
        have_built_before = work.purpose == "confirmation"
        return ended("machine_fault" if have_built_before else "commit_fault", error)
    except (PerfwatchError, OSError) as error:
        return ended("machine_fault", error)


def _end_with_agent() -> None:
    """The agent holds the other end of the input, and closes it to stop the job, or by dying."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    gc.freeze()  # or the exit, which the agent waits for, would go through all that was imported
    folder = Path(sys.argv[1])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with_agent, daemon=True).start()
    try:
        order = Order.model_validate_json((folder / ORDER).read_bytes())
        if BUILD_ONLY in sys.argv[2:]:
            build(order.assignment.work, order.repository, order.builds, _log)
            return
        with room_for_harvest(folder) as write:
            write(perform(order, folder))
    except KeyboardInterrupt:
        sys.exit("Stopped")
    except OSError as error:
        sys.exit(f"No result can be written: {error}")


if __name__ == "__main__":
    main()

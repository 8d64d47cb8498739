"""What a reader should know beside the numbers, and why there may be none."""

from collections.abc import Sequence

import numpy as np

from perfwatch.errors import PerfwatchError
from perfwatch.measure.cases import Selection, Suite
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.repository import Revision
from perfwatch.measure.trials.metrics import ROOFLINE
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.measure.trials.rig import Rig
from perfwatch.measure.trials.schedule import Scheduler, awaits_confirmation
from perfwatch.report.explanation import ABOVE_THE_ROOF
from perfwatch.tracking.measuring.conditions import machine_notes

CASES_LISTED = 8


class SuiteError(PerfwatchError):
    """The commit has nothing to measure, as opposed to the machine being at fault."""


def caveats(records: Sequence[CaseRecord], suite: Suite, rig: Rig, scheduler: Scheduler) -> list[str]:
    notes = [f"{record.case.name}: {note}." for record in records for note in record.notes]
    for record in records:
        steady = [trial.telemetry.steady for side in record.sides.values() for trial in side.trials]
        if steady.count(False) > len(steady) / 2:
            notes.append(f"{record.case.name}: still speeding up after warm-up; raise its warmup_time.")
        if _is_above_the_roof(record):
            notes.append(f"{record.case.name}: {ABOVE_THE_ROOF}.")
        if awaits_confirmation(record):
            notes.append(f"{record.case.name}: the change was not confirmed in a second set of processes.")
    notes += machine_notes(records, rig.machine)
    reported = {record.sides["head"].reason for record in records}
    notes += [
        f"{module} cannot be imported: {why}" for module, why in suite.broken.items() if why not in reported
    ]
    in_process = [r for r in records if r.case.kind != "timeraw" and not (r.case.command or r.case.server)]
    ran_in_process = any(record.sides["head"].blocks for record in in_process)
    if ran_in_process and not rig.saw_project_code:
        notes.append(
            "The suite imported no module from the measured tree. If it should have, set `paths` or `build`."
        )
    if scheduler.out_of_time:
        limit = "time_limit" if scheduler.is_limit_sooner else "--budget"
        notes.append(
            f"The time budget ran out with cases undecided; a larger {limit} gives them more processes."
        )
    return notes


def _is_above_the_roof(record: CaseRecord) -> bool:
    return any(
        np.median([np.median(trial.readings[ROOFLINE]) for trial in trials]) > 1
        for side in record.sides.values()
        if (trials := [trial for trial in side.trials if ROOFLINE in trial.readings])
    )


def no_suite_error(revision: Revision, config: ProjectConfig) -> SuiteError:
    where = f"{config.benchmark_dir}/" if config.benchmark_dir else "benchmarks/ or suites/"
    if not revision.dirty and config.suite_folder(revision.repository.working_tree()):
        advice = "Commit your suite, or leave the head out to measure the working tree."
    else:
        advice = "`perfwatch init` starts a suite."
    return SuiteError(f"{revision.label} has no benchmarks in {where}. {advice}")


def no_cases_error(suite: Suite, selection: Selection) -> SuiteError:
    broken = "".join(f"\n{module} cannot be imported: {why}" for module, why in suite.broken.items())
    if not suite.cases:
        return SuiteError(
            f"the suite has no benchmarks: nothing in it is named time_*, track_* or the like.{broken}"
        )
    names = list(dict.fromkeys(case.benchmark for case in suite.cases))
    listed = ", ".join(names[:CASES_LISTED]) + (", …" if len(names) > CASES_LISTED else "")
    filters = {"--bench": selection.patterns, "--tag": selection.tags, "those asked for": selection.keys}
    flags = " and ".join(name for name, used in filters.items() if used)
    # A module that is broken may hold the cases that were meant, so it comes first.
    return SuiteError(f"{broken}\nno case matches {flags}. The suite has {listed}".lstrip())

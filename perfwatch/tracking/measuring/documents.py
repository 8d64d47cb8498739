"""Turns what was measured into run documents."""

import uuid
from collections.abc import Iterator, Sequence
from datetime import datetime

from perfwatch.measure.builds.interpreter import Interpreter
from perfwatch.measure.cases import Case, Selection, Suite
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.repository import Revision
from perfwatch.measure.trials.metrics import Metric, main_metric
from perfwatch.measure.trials.records import CaseRecord, SideRecord
from perfwatch.model.comparison import ComparedRevision
from perfwatch.model.fields import LONGEST_NAME, storable
from perfwatch.model.run import Commit, Duration, Purpose, Result, Role, Run, Status


def failed_record(case: Case, role: Role, reason: str) -> CaseRecord:
    record = CaseRecord(case, {"base": SideRecord(), "head": SideRecord()})
    record.sides[role].end("failed", reason)
    return record


def broken_modules(suite: Suite, selection: Selection, known: Sequence[Case] = ()) -> dict[str, Case]:
    """A stand-in case for each module that cannot be imported, unless cases that it holds are known."""
    stand_ins = {name: Case(benchmark=name.partition(".")[2] or name, module=name) for name in suite.broken}
    return {
        name: case
        for name, case in stand_ins.items()
        if not any(Suite([], {name: "broken"}).why_broken(other.module) for other in known)
        and (not suite.cases or selection.may_include_module(case))
    }


def described(revision: Revision, commit: Commit) -> ComparedRevision:
    label = storable(revision.label, LONGEST_NAME)
    return ComparedRevision(label=label, sha=revision.sha, subject=commit.subject or "", dirty=revision.dirty)


def storable_notes(notes: Sequence[str], most: int = 100) -> list[str]:
    return [storable(note) for note in dict.fromkeys(notes)][:most]


def run_document(
    records: Sequence[CaseRecord],
    role: Role,
    *,
    project: str,
    revision: Revision,
    suite_revision: Revision,
    machine: Machine,
    interpreter: Interpreter | None,
    started_at: datetime,
    purpose: Purpose,
    comparison: str | None = None,
    durations: Sequence[Duration] = (),
) -> Run:
    return Run(
        format="perfwatch.run/1",
        id=uuid.uuid4().hex,
        project=project,
        commit=revision.commit(),
        testbed=machine.testbed,
        environment=machine.environment(interpreter),
        default_branch=revision.repository.default_branch,
        purpose=purpose,
        comparison=comparison,
        side=role if comparison else None,
        suite_revision=suite_revision.sha,
        dirty=revision.dirty or suite_revision.dirty,
        started_at=started_at,
        idle_watts=machine.idle_watts,
        results=[result for record in records for result in _results(record, record.sides[role], machine)],
        durations=list(durations),
    )


def _results(record: CaseRecord, side: SideRecord, machine: Machine) -> Iterator[Result]:
    case, gpus = record.case, machine.count_for(record.case.declared.gpus)

    def identified(metric: Metric) -> dict[str, object]:
        identity = {"benchmark": case.benchmark, "params": case.params, "version": case.version}
        return identity | {"metric": metric.name, "gating": metric.gating, "gpus": gpus}

    def absent(metric: Metric, status: Status, reason: str | None) -> Result:
        return Result.model_validate(identified(metric) | {"status": status, "reason": reason})

    if side.status != "ok":
        yield absent(main_metric(case), side.status, side.reason)
        return
    # Should a method ever differ between processes, their samples must not be pooled.
    for metric in {metric.name: metric for metric in reversed(side.metrics)}.values():
        trials = [trial for trial in side.trials if metric in trial.readings]
        measured = {
            "unit": metric.unit,
            "better": metric.better,
            "method": metric.method,
            "trials": [trial.readings[metric].ravel().tolist() for trial in trials],
            "rounds": len(trials[0].readings[metric]),
            # A process's telemetry holds for all its metrics, and is stored with the gating ones.
            "telemetry": [trial.telemetry for trial in trials] if metric.gating else [],
        }
        yield Result.model_validate(identified(metric) | measured)
    for metric, reason in record.unavailable.items():
        if all(metric.name != measured.name for measured in side.metrics):
            yield absent(metric, "unavailable", reason)

"""Runs perfwatch, keeps what `explain` read from the card, and says how long each step took.

python tests/benchmarks/explain_recorder.py FOLDER explain BASE HEAD --bench ONE_CASE
"""

import functools
import itertools
import json
import shutil
import sys
import time
from dataclasses import asdict
from pathlib import Path

from perfwatch.cli import main
from perfwatch.measure.profilers import nsight
from perfwatch.measure.profilers.ncu_run import NcuRun
from perfwatch.measure.profilers.rig import TRACE_FILE, ProfilingRig
from perfwatch.measure.session import Session
from perfwatch.measure.trials.group import Group
from perfwatch.tracking.explanations.profiled import ProfiledCase

STEPS = [
    (Session, "suite"),
    (Group, "scout"),
    (Group, "_prepare"),
    (Group, "take_turns"),
    (Group, "ask_all"),
    (ProfilingRig, "_profile"),
    (NcuRun, "read"),
    (nsight._Counting, "_profile"),
    (nsight, "add_counters"),
]


def after(owner, name, then):
    """`then` gets the seconds that the function took, and its arguments."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def watched(*arguments, **keywords):
        started = time.monotonic()
        returned = function(*arguments, **keywords)
        then(time.monotonic() - started, *arguments)
        return returned

    setattr(owner, name, watched)


def as_data(trial):
    tallies = vars(trial.profile).items()
    return {
        "readings": [[asdict(metric), samples.tolist()] for metric, samples in trial.readings.items()],
        "telemetry": trial.telemetry.model_dump(),
        "seconds": trial.seconds,
        "profile": {name: list(each.items()) if isinstance(each, dict) else each for name, each in tallies},
        "inspection": trial.inspection.model_dump(),
        "prepared": trial.prepared,
    }


def record_in(folder):
    folder.mkdir(parents=True, exist_ok=True)
    numbers, started = itertools.count(), time.monotonic()

    def keep_traces(_, rig, group, *__):
        for (role, _), worker in group.workers.items():
            shutil.copy(worker.folder / TRACE_FILE, folder / f"{role}-{next(numbers)}.trace.json")

    def keep_report(_, run):
        role = run._report.parent.name.split("-")[1]
        (folder / f"{role}-{next(numbers)}.ncu.csv").write_text(run._written())
        shutil.copy(run._output, folder / f"{role}-{next(numbers)}.ncu.log")

    def keep_trials(_, profiled, *__):
        sides = profiled.record.sides.items()
        blocks = {role: [list(map(as_data, block)) for block in side.blocks] for role, side in sides}
        (folder / "trials.json").write_text(
            json.dumps({"case": profiled.case.model_dump(), "blocks": blocks})
        )

    def keep_time(name, seconds, *arguments):
        with (folder / "steps.txt").open("a") as steps:
            words = [each for each in arguments if isinstance(each, str)][:1]
            print(f"{time.monotonic() - started:5.1f} s: {seconds:4.1f} s in", name, *words, file=steps)

    for owner, name in STEPS:
        after(owner, name, functools.partial(keep_time, name))
    after(ProfilingRig, "_profile", keep_traces)
    after(NcuRun, "read", keep_report)
    after(ProfiledCase, "explained", keep_trials)


if __name__ == "__main__":
    record_in(Path(sys.argv.pop(1)))
    main()

"""Whether alerts come later because long histories are only glanced at.

    python -m tests.benchmarks.glancing

Synthetic series get a run at a time, once analysed as usual and once read whole at every pass.
"""

import itertools
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from perfwatch.store.findings import findings_of
from tests.fixtures.history import noisy
from tests.fixtures.twins import runs_of_cases, twins

PAST, FUTURE, COPIES = 1100, 200, 5
NOISES = (0.002, 0.005, 0.01, 0.02)
AGES = np.arange(-PAST, FUTURE)
SHAPES = {
    "no change": 0 * AGES,
    **{f"a step of {size:.1%}": size * (AGES >= 20) for size in (0.015, 0.02, 0.05)},
    "a slide of 5% in 100 commits": 0.05 * np.clip(AGES / 100, 0, 1),
    "a slide of 5% in 1,000 commits": 0.05 * np.clip((AGES + 700) / 1000, 0, 1),
}


def alerted(watched):
    with watched.visiting() as visit:
        found = findings_of(visit.connection, visit.project.id)
    return {each.finding.benchmark for each in found if each.alert_id}


def main():
    values = {
        f"{shape}/{seed}": noisy((100 + 100 * SHAPES[shape]).tolist(), seed, noise)
        for seed, (shape, noise, _) in enumerate(itertools.product(SHAPES, NOISES, range(COPIES)))
    }
    runs, read = list(runs_of_cases(values)), 0
    glancing, thorough = {}, {}
    with tempfile.TemporaryDirectory() as folder, twins(Path(folder), runs[:PAST]) as both:
        early = alerted(both.thorough)
        for age, run in enumerate(runs[PAST:]):
            read += both.add(run)
            for first, watched in ((glancing, both.glancing), (thorough, both.thorough)):
                first |= dict.fromkeys(alerted(watched) - early - first.keys(), age)
    delays = defaultdict(list)
    for name, age in thorough.items():
        delays[name.partition("/")[0]].append(glancing.get(name, FUTURE) - age)
    print(f"{read / FUTURE / len(values):.0%} of the cases were read whole at a pass")
    print(f"{len(glancing.keys() - thorough.keys())} alerts came only with glances")
    for shape in SHAPES:
        late = [delay for delay in delays[shape] if delay]
        print(f"{shape}: {len(delays[shape])} alerts, {len(late)} of them later, by {sorted(late)} commits")


if __name__ == "__main__":
    main()

"""Verdicts on H100 recordings of unchanged code, into which changes of a known size are multiplied.

python -m tests.benchmarks.recorded_verdicts
"""

import itertools
from collections import defaultdict

import numpy as np

from perfwatch.analysis import compare
from tests.fixtures.replay import RECORDED, TIME, Replay

PERCENTS = (1, 2, 3, 5)
NAMES = list(RECORDED)


def one_block(number, slowdowns):
    """Numbers every way to divide a group's eight processes between the sides."""
    halves = list(itertools.combinations(range(8), 4))
    group, half = divmod(number, len(halves))
    in_base = np.isin(range(8), halves[half])
    base = {name: groups[group, in_base] for name, groups in RECORDED.items()}
    head = {name: groups[group, ~in_base] * slowdowns.get(name, 1) for name, groups in RECORDED.items()}
    return compare(base, head)


def scheduled(number, slowdowns):
    return {name: record.judgements[TIME] for name, record in Replay(number, slowdowns).compare().items()}


def score(verdicts, comparisons=16 * 70):
    figures, widths = defaultdict(list), []
    for number in range(comparisons):
        same = verdicts(number, {}).values()
        figures["comparisons with a false alarm"].append(any(each.verdict.is_change for each in same))
        figures["identical cases unchanged"] += [each.verdict == "unchanged" for each in same]
        figures["intervals that cover"] += [each.interval[0] <= 0 <= each.interval[1] for each in same]
        widths += [each.interval[1] - each.interval[0] for each in same]
        name = NAMES[number % len(NAMES)]
        for percent in PERCENTS:
            verdict = verdicts(number, {name: 1 + percent / 100})[name].verdict
            figures[f"{percent}% slowdowns found"].append(verdict == "regression")
        figures[f"{PERCENTS[-1]}% slowdowns called unchanged"].append(verdict == "unchanged")
    return {label: np.mean(hits) for label, hits in figures.items()} | {"median width": np.median(widths)}


if __name__ == "__main__":
    first, second = score(one_block), score(scheduled)
    print(f"{'':32} one block  scheduled")
    for label in first:
        print(f"{label:32} {first[label]:9.1%} {second[label]:10.1%}")

"""Whatever stands where a benchmark harness would have written something else, the user gets a message."""

import copy
import math
import random
from contextlib import suppress

import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported
from tests.formats.tools import test_bencher as bencher
from tests.formats.tools import test_github_action_benchmark as action
from tests.formats.tools import test_github_action_custom as custom
from tests.formats.tools import test_google_benchmark as google
from tests.formats.tools import test_nvbench as nvbench
from tests.formats.tools import test_pytest_benchmark as pytest_benchmark

ATTEMPTS = 60
STRANGERS = [
    None,
    True,
    0,
    -1,
    10**400,
    1e308,
    math.nan,
    "",
    "x",
    "\0",
    "\ud800",
    [],
    [[]],
    [1],
    {},
    {"a": {}},
]
FILES = {
    "pytest-benchmark": pytest_benchmark.report(pytest_benchmark.benchmark(data=[1, 2, 3])),
    "google-benchmark": google.report(google.row(misses=1), google.aggregate("mean", 1.0, misses=1)),
    "nvbench-march": nvbench.report(nvbench.MARCH_2021),
    "nvbench-december": nvbench.report(nvbench.DECEMBER_2021),
    "nvbench": nvbench.report(
        [nvbench.state(nvbench.summary(nvbench.COLD_MEAN, 1), nvbench.sample_file("a"))]
    ),
    "action": action.history(*(action.entry(action.bench(), tool=tool) for tool in ("go", "googlecpp"))),
    "custom": custom.BENCHES,
    "bencher-0": bencher.VERSION_0,
    "bencher-1": bencher.VERSION_1,
}


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@pytest.mark.parametrize("name", FILES)
def test_a_wrong_or_missing_value_is_read_or_refused(name):
    chance = random.Random(9)
    for _ in range(ATTEMPTS):
        damaged = copy.deepcopy(FILES[name])
        holder, key = chance.choice(list(places_in(damaged)))
        holder[key] = chance.choice(STRANGERS)
        if chance.random() < 0.1:
            del holder[key]
        with suppress(InvalidError):
            Imported(damaged)

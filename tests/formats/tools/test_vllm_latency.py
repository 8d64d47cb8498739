"""`vllm bench latency`."""

import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported

LATENCY = {"avg_latency": 2.0, "latencies": [1.0, 1.5, 3.5], "percentiles": {"50": 1.5, "99": 3.46}}


def test_the_batches_are_samples_in_seconds():
    imported = Imported(LATENCY, name="batch-8")
    time, mean = imported.result("time", "batch-8"), imported.result("time_mean")
    assert imported.format == "vllm-latency"
    assert (time.trials, time.unit, time.gating) == ([[1.0, 1.5, 3.5]], "s", True)
    assert (mean.median, mean.gating) == (2.0, False)


def test_it_needs_a_name():
    with pytest.raises(InvalidError, match="give --name"):
        Imported(LATENCY, is_dry_run=False)


@pytest.mark.parametrize("latencies", [[], [0.0, 0.0]])
def test_no_time_is_a_failure(latencies):
    (result,) = Imported({"avg_latency": 0.0, "latencies": latencies}).results
    assert (result.metric, result.status) == ("time", "failed")

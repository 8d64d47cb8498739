"""What a command wrote, as cases."""

import json

import numpy as np
import pytest

from perfwatch.errors import InvalidError
from perfwatch.formats.source import Source
from perfwatch.measure.cases import Case, Wrapped
from perfwatch.measure.trials.metrics import Metric, condensed
from perfwatch.measure.trials.records import CaseRecord, SideRecord, Trial
from perfwatch.measure.wrapped import written
from tests.fixtures.wrapped import google_report, vllm_report


def read(text, params=None, better=None, **options):
    wrapped = Wrapped(**dict.fromkeys(Wrapped.model_fields) | {"gate": []} | options)
    command = Case(benchmark="b.track_tool", params=params or {}, better=better, command=wrapped)
    cases = written.read_cases(Source(text.encode()), command, wrapped)
    return {each.case.name: each for each in cases.values()}


def test_the_commands_parameters_join_the_files_own():
    assert list(read(vllm_report(), {"num_prompts": "8.0", "gpu": "a"})) == [
        "acme/tiny(num_prompts=8, gpu=a, request_rate=inf)"
    ]
    with pytest.raises(InvalidError, match="num_prompts is 9; rename that parameter"):
        read(vllm_report(), {"num_prompts": "9"})


def test_options_say_what_the_file_does_not():
    table = "benchmark,value\nscore,3\n"
    ((metric, samples),) = read(table, unit="kpoints", better="higher")["score"].readings.items()
    assert (metric.unit, metric.better, samples.tolist()) == ("kpoints", "higher", [[3]])
    with pytest.raises(InvalidError, match=r"give bench.command\(unit=...\)"):
        read(table)
    latency = json.dumps({"avg_latency": 2.0, "latencies": [1.0, 3.0], "percentiles": {}})
    assert [*read(latency), *read(latency, name="llama")] == ["b.track_tool", "llama"]


def test_further_metrics_can_gate():
    (case,) = read(vllm_report(), gate=["ttft_p99", "typo"]).values()
    assert {metric.name for metric in case.readings if metric.gating} >= {"throughput", "ttft_p99"}
    assert [(metric.name, metric.gating) for metric in case.unavailable] == [("typo", True)]


def test_output_is_bounded(monkeypatch):
    table = "benchmark,value,unit\n" + "".join(f"copy,{value},s\n" for value in range(1, 1002))
    (samples,) = read(table)["copy"].readings.values()
    assert (samples.size, samples.mean()) == (192, pytest.approx(501))
    monkeypatch.setattr(written, "MOST_RESULTS", 1)
    with pytest.raises(InvalidError, match="more than 1 results"):
        read(google_report(one=1, two=2))


def test_a_history_is_not_one_trial():
    with pytest.raises(InvalidError, match="several commits"):
        read(f"commit,benchmark,value,unit\n{'a' * 40},copy,1,s\n{'b' * 40},copy,2,s\n")


def test_sides_with_different_numbers_of_samples_are_trimmed_alike():
    time = Metric("time", "s", "lower")
    base, head = ([Trial({time: np.array([[1.0, 1, 1, 9] * repeats])})] for repeats in (1, 7))
    record = CaseRecord(
        Case(benchmark="b"), {"base": SideRecord(blocks=[base]), "head": SideRecord(blocks=[head])}
    )
    ((few, many),) = record.paired_blocks(time)
    assert few.tolist() == many.tolist() == [[[1, 1, 1, 9]]]
    assert condensed(np.full((1, 7), 0.1), 3).tolist() == [[0.1] * 3]

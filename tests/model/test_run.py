import json
import re

import pytest
from pydantic import ValidationError

from perfwatch.errors import describe_problems
from perfwatch.model.fields import storable
from perfwatch.model.run import Result, Run
from tests.fixtures.documents import H100, example_document, result, run, sha


def test_the_published_example_is_accepted():
    example = Run.model_validate_json(json.dumps(example_document()))
    measured, failed = example.results
    assert example.enters_history
    assert measured.trials == [[1210.4, 1211.0], [1208.9, 1209.6]]
    assert (failed.status, failed.reason, failed.trials) == ("failed", "CUDA out of memory", [])


def test_samples_are_converted_once():
    converted = Result(**result(unit="ms", trials=[[1500, 250]]))
    assert (converted.unit, converted.better, converted.trials) == ("s", "lower", [[1.5, 0.25]])
    assert Result.model_validate_json(converted.model_dump_json()) == converted


def test_a_null_direction_is_kept():
    assert Result(**result(better=None)).better is None


def test_numbers_and_booleans_in_parameters_become_text():
    parsed = Result(**result(params={"batch": 8, "causal": True, "window": None}))
    assert parsed.params == {"batch": "8", "causal": "True", "window": "None"}


@pytest.mark.parametrize("changes", [{"dirty": True}, {"purpose": "pull request"}, {"purpose": "bisection"}])
def test_only_clean_history_runs_enter_history(changes):
    assert not run(**changes).enters_history


@pytest.mark.parametrize(
    ("testbed", "label"),
    [
        ({"accelerator": H100, "cpu": "EPYC"}, H100),
        ({"accelerator": H100, "count": 8}, f"8 × {H100}"),
        ({"accelerator": H100, "count": 8, "name": "dgx"}, "dgx"),
        ({"cpu": "EPYC"}, "EPYC"),
        ({"accelerator": f" {H100}\n"}, H100),
    ],
)
def test_testbed_label(testbed, label):
    assert run(testbed=testbed).testbed.label == label


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "perfwatch.run/2"}, "format: Input should be 'perfwatch.run/1'"),
        ({"enviroment": {}}, "enviroment: no such field"),
        ({"project": "a\0b"}, "project: text cannot hold a NUL"),
        ({"commit": {"sha": "abc123"}}, "commit.sha: give the full hash"),
        ({"commit": {"sha": sha(1), "ancestors": [sha(1)]}}, "appears twice"),
        ({"commit": {"sha": sha(1), "time": "2026-12-01T09:30:00"}}, "commit.time: .* timezone"),
        ({"started_at": "0001-01-01T00:00:00+05:00"}, "started_at: the year"),
        ({"started_at": "1900-01-01T00:00:00+05:00"}, "started_at: the year"),
        ({"testbed": {}}, "give an accelerator"),
        ({"testbed": {"accelerator": H100, "count": 0}}, "testbed.count"),
        ({"results": [result(trials=[])]}, "needs trials and a unit"),
        ({"results": [result(unit=" ")]}, "results.0: the unit is blank"),
        ({"results": [result(status="failed")]}, "failed has no trials"),
        ({"results": [result(trials=[[]])]}, "results.0.trials.0"),
        ({"results": [result(trials=[1.0])]}, "results.0.trials.0"),
        ({"results": [result(trials=[[True]])]}, "results.0.trials.0.0"),
        ({"results": [result(trials=[[-1]])]}, "cannot be negative"),
        ({"results": [result(trials=[[1e101]])]}, r"1e\+100"),
        ({"results": [result(trials=[[1e100]], unit="GB")]}, r"1e\+100"),
        ({"results": [result(telemetry=[{}, {}])]}, "one entry for each trial"),
        (
            {"results": [result(params={"a": "1", "b": "2"}), result(params={"b": "2", "a": "1"})]},
            r"time of kernels.time_gemm\(b=2, a=1\) appears twice",
        ),
    ],
)
def test_a_bad_document_is_refused_with_its_cause(changes, message):
    with pytest.raises(ValidationError) as refused:
        run(**changes)
    assert re.search(message, describe_problems(refused.value.errors()))


def test_any_text_can_be_made_storable():
    assert Result(**result(reason=storable("a\0b\udc80" + "c" * 5000))).reason == "ab?" + "c" * 3996 + "…"

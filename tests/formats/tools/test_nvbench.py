import json
import struct

import pytest

from perfwatch.errors import InvalidError
from perfwatch.formats.draft import Given
from perfwatch.formats.source import Source
from perfwatch.formats.tools.nvbench import FORMAT
from tests.fixtures.formats import Imported

COLD_MEAN = "nv/cold/time/gpu/mean"


def named(name, value, kind="float64"):
    return {"name": name, "type": kind, "value": value}


def summary(tag, value):
    return {"tag": tag, "name": "Shown", "data": [named("value", str(value))]}


def sample_file(path):
    data = [named("filename", path, "string"), named("size", "3", "int64")]
    return {"tag": "nv/json/bin:nv/cold/sample_times", "data": data}


def state(*summaries, **more):
    axes = [named("T", "F32", "string"), named("Share", "1")]
    return {"name": "Device=0", "device": 0, "axis_values": axes, "summaries": list(summaries) or None} | more


def report(states):
    return {
        "meta": {"version": {"nvbench": {"git_sha": "b2" * 20, "git_is_dirty": True}}},
        "devices": [{"id": 0, "name": "NVIDIA H100"}, {"id": 1, "name": "NVIDIA L4"}],
        "benchmarks": [{"name": "scan", "states": states}],
    }


MARCH_2021 = [
    {
        "device": 0,
        "axis_values": [named("T", "F32", "string"), named("Share", 1.0)],
        "summaries": [{"name": "Average GPU Time (Cold)", "values": [named("value", 0.5)]}],
    }
]
DECEMBER_2021 = {
    "Device=0 T=F32 Share=1": {
        "device": 0,
        "axis_values": {"T": {"type": "string", "value": "F32"}, "Share": {"type": "float64", "value": "1"}},
        "summaries": {"Average GPU Time (Cold)": {"value": {"type": "float64", "value": "0.5"}}},
    }
}


@pytest.mark.parametrize("states", [MARCH_2021, DECEMBER_2021, [state(summary(COLD_MEAN, 0.5))]])
def test_every_layout_gives_the_same_series(states):
    imported = Imported(report(states))
    (result,) = imported.results
    assert (imported.format, imported.cases) == ("nvbench", ["scan(T=F32, Share=1)"])
    assert (result.metric, result.trials, result.unit, result.gating) == ("time_mean", [[0.5]], "s", True)


def test_experiments_and_clocks_stay_apart_and_noise_is_left_out():
    values = {
        COLD_MEAN: 2,
        "nv/cold/time/gpu/median": 1,
        "nv/cold/time/cpu/mean": 3,
        "nv/batch/time/gpu/mean": 4,
        "nv/cold/bw/item_rate": 5,
        "nv/cold/bw/global/bytes_per_second": 6,
        "nv/cold/time/gpu/stdev/relative": "inf",
        "nv/cold/time/gpu/iqr/absolute": 7,
    }
    imported = Imported(report([state(*(summary(*each) for each in values.items()))]))
    assert {each.metric: each.median for each in imported.results} == {
        "time": 1,
        "time_mean": 2,
        "host_time_mean": 3,
        "batch_time_mean": 4,
        "item_rate": 5,
        "bandwidth": 6,
    }
    assert [each.metric for each in imported.results if each.gating] == ["time"]
    assert sum(imported.left_out.values()) == 2


def test_each_gpu_has_a_draft_and_the_commit_of_nvbench_is_not_taken():
    states = [state(summary(COLD_MEAN, 1), device=device) for device in (0, 1)]
    imported = Imported(report([*states, state(summary("nv/cpu_only/time/cpu/mean", 1), device=None)]))
    assert [draft.accelerator for draft in imported.drafts] == ["NVIDIA H100", "NVIDIA L4", None]
    assert {(draft.commit, draft.dirty) for draft in imported.drafts} == {(None, False)}
    assert len(imported.cases) == 1


@pytest.mark.parametrize(
    ("unmeasured", "status"),
    [
        (state(is_skipped=True, skip_reason="Too small."), "skipped"),
        (state(is_skipped=True, skip_reason="Unexpected error: bad_alloc"), "failed"),
        (state(summary(COLD_MEAN, 0), summary("nv/cold/time/cpu/mean", 1)), "failed"),
    ],
)
def test_a_state_without_a_time_ends_the_series_that_gates(unmeasured, status):
    imported = Imported(report([unmeasured, state(summary(COLD_MEAN, 1), axis_values=None)]))
    assert [(each.metric, each.status) for each in imported.results if each.params] == [("time_mean", status)]


def test_where_nothing_was_measured_either_series_may_be_the_one():
    imported = Imported(report([state(is_skipped=True)]))
    assert [each.metric for each in imported.results] == ["time", "time_mean"]


@pytest.mark.parametrize(
    ("path", "content", "samples"),
    [
        ("out.json-bin/0.bin", struct.pack("<3f", 1, 2, 6), [[1, 2, 6]]),
        ("/build/results/out.json-bin/0.bin", struct.pack("<3f", 1, 2, 6), [[1, 2, 6]]),
        ("out.json-bin/0.bin", struct.pack("<3f", 1, 2, 7), None),
        ("out.json-bin/0.bin", b"short", None),
        ("out.json-bin/1.bin", b"", None),
        ("../notes.txt", b"", None),
    ],
)
def test_samples_are_read_from_beside_the_file_if_they_are_its_own(path, content, samples):
    written = json.dumps(report([state(summary(COLD_MEAN, 3), sample_file(path))]))
    source = Source(written.encode(), neighbour={"out.json-bin/0.bin": Source(content)}.get)
    results = next(iter(FORMAT.read(source))).results("nvbench", Given())
    assert {each.metric: each.trials for each in results}.get("time") == samples
    assert bool(source.left_out) == (samples is None)


@pytest.mark.parametrize(
    ("damaged", "message"),
    [(state(summary(COLD_MEAN, "0,5")), r"states\.0\.summaries\.0"), (state(device=7), "device 7")],
)
def test_damage_is_named(damaged, message):
    with pytest.raises(InvalidError, match=message):
        Imported(report([damaged]))

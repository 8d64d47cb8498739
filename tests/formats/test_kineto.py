import json

import pytest

from perfwatch.analysis.explaining.timeline import profile_of
from perfwatch.errors import InvalidError
from perfwatch.formats.kineto import read_calls, read_whole
from tests.fixtures.simulated_gpu import CALL_RANGE, SAMPLE_RANGE, Simulated


def test_a_device_timers_own_kernels_and_first_tries_are_left_out():
    gpu = Simulated()
    with gpu.span(SAMPLE_RANGE, "user_annotation"):
        for attempt in ("first try", "kernel"):
            gpu.launch(("spin", 300), ("flush", 80))
            with gpu.span(CALL_RANGE, "user_annotation"):
                gpu.launch((attempt, 40, {"grid": [2, 66, 1], "shared memory": 512}))
            gpu.wait()
    (call,) = gpu.calls(device_time_only=True)
    assert [(work.name, *work.shape) for work in call.work] == [("kernel", "2x66", "128", 48, 512)]
    assert call.end - call.start == pytest.approx(40e-6, rel=1e-3)


def test_a_trace_without_marks_is_one_call_from_its_first_work_to_its_last():
    gpu = Simulated(clock_offset=-50)
    for _ in range(3):
        gpu.python(2000)
        gpu.replay([("attention", 300), ("gemm", 700)])
        gpu.wait()
    profile = profile_of([read_whole(json.dumps({"traceEvents": gpu.events}).encode())], on_gpu=True)
    assert (profile.seconds["kernel", "gemm"], profile.graph_launches) == (pytest.approx(2100e-6), 3)
    assert profile.whole - profile.busy == pytest.approx(2 * 2000e-6, rel=0.05)
    assert read_whole(b'{"traceEvents": []}') is None


def test_a_call_lasts_until_its_work_has_ended():
    gpu = Simulated()
    for _ in range(2):
        gpu.call(lambda gpu: gpu.launch(("kernel", 900)))
    assert [(len(call.work), round(call.end - call.start, 4)) for call in gpu.calls()] == [(1, 0.0009)] * 2


@pytest.mark.parametrize(
    ("trace", "cause"),
    [
        (b'{"traceEvents": [{"ph": "X", "cat": "kern', "cannot be read"),
        (b'{"traceEvents": [{"ph": "X", "cat": "kernel", "ts": "soon"}]}', "cannot be read"),
        (b"[" * 100_000, "cannot be read"),
        (b'{"traceEvents": []}', "holds no call"),
    ],
    ids=["cut", "wrong", "deep", "empty"],
)
def test_a_damaged_trace_says_so(trace, cause):
    with pytest.raises(InvalidError, match=cause):
        read_calls(trace, SAMPLE_RANGE, CALL_RANGE, False)

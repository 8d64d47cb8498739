from types import SimpleNamespace

import torch

from perfwatch.analysis.explaining.timeline import profile_of
from perfwatch.bench.workers import profiling
from perfwatch.formats.kineto import read_calls


def test_nvtx_ranges_are_recorded_and_torch_is_left_as_it_was(tmp_path):
    def step():
        with torch.cuda.nvtx.range("layer {}", 3):
            torch.ones(4).add_(1)
        torch.cuda.nvtx.range_pop()  # one too many

    binding, lazy = torch.cuda.nvtx._nvtx, set(torch._lazy_modules)
    trial = SimpleNamespace(call_once=lambda around=lambda call: call: around(step)())
    recording = profiling.Recording()
    recording.record(trial, calls=2)
    recording.save(tmp_path / "trace.json")
    calls = read_calls(
        (tmp_path / "trace.json").read_bytes(), profiling.SAMPLE_RANGE, profiling.CALL_RANGE, False
    )
    profile = profile_of(calls, on_gpu=False)
    assert (len(calls), profile.range_counts, profile.counts["operator", "aten::add_"]) == (
        2,
        {"layer 3": 1},
        1,
    )
    assert (torch.cuda.nvtx._nvtx, torch._lazy_modules) == (binding, lazy)

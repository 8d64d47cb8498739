"""llama.cpp's `llama-bench`."""

import json

import pytest

from tests.fixtures.formats import Imported

ROW = {
    "build_commit": "0a1b2c3d",
    "build_number": 7000,
    "cpu_info": "EPYC 9654",
    "gpu_info": "NVIDIA L4",
    "backends": "CUDA,RPC",
    "model_filename": "/srv/models/chat.gguf",
    "model_type": "llama 8B Q4_0",
    "n_batch": 2048,
    "flash_attn": False,
    "n_prompt": 0,
    "n_gen": 100,
    "test_time": "2026-03-01T12:00:00Z",
    "avg_ns": 108_333_333,
    "stddev_ns": 14_000_000,
    "avg_ts": 933.3,
    "samples_ns": [100_000_000, 125_000_000, 100_000_000],
    "samples_ts": [1000, 800, 1000],
}
CASE = "llama 8B Q4_0(model=chat.gguf, backends=CUDA, n_prompt=0, n_gen=100)"


def rows(*changes):
    return Imported([ROW | each for each in changes])


def test_repeats_are_samples_and_the_build_is_a_guess_at_the_commit():
    imported = Imported(f"ggml_cuda_init: found 1 CUDA devices:\n{json.dumps(ROW)}\n")
    (draft,) = imported.drafts
    assert (imported.format, imported.cases) == ("llama-bench", [CASE])
    assert (draft.commit, draft.commit_is_a_guess, draft.cpu) == ("0a1b2c3d", True, "EPYC 9654")
    assert [(each.metric, each.trials, each.gating) for each in imported.results] == [
        ("throughput", [[1000, 800, 1000]], True),
        ("throughput_mean", [[933.3]], False),
        ("time", [[0.1, 0.125, 0.1]], False),
        ("time_mean", [[0.108333333]], False),
    ]


def test_only_decoding_is_a_rate_of_output():
    imported = rows({}, {"n_prompt": 100, "n_gen": 0}, {"n_prompt": 50, "n_gen": 50})
    gating = [each.metric for each in imported.results if each.gating]
    assert gating == ["throughput", "prefill_throughput", "total_throughput"]


def test_a_new_builds_settings_rename_no_case():
    imported = rows({}, {"build_commit": "unknown", "n_depth": 0, "flash_attn": 0, "load_mode": "mmap"})
    assert imported.cases == [CASE]
    assert [draft.commit for draft in imported.drafts] == ["0a1b2c3d", None]
    assert imported.drafts[1].environment == {"load_mode": "mmap", "llama.cpp build": "7000"}


def test_settings_that_are_changed_or_varied_name_the_case():
    imported = rows({"flash_attn": True, "load_mode": "mmap"}, {"load_mode": "direct"})
    assert imported.cases == [
        CASE.replace(")", ", flash_attn=1, load_mode=mmap)"),
        CASE.replace(")", ", load_mode=direct)"),
    ]


@pytest.mark.parametrize(
    ("change", "accelerator", "count"),
    [
        ({"gpu_info": ""}, None, None),
        ({"gpu_info": "llvmpipe (LLVM 15, 256 bits)"}, "llvmpipe (LLVM 15, 256 bits)", 1),
        ({"gpu_info": "L4, L4"}, "L4", 2),
        ({"gpu_info": "L4, A10"}, "A10 + L4", 2),
        ({"gpu_info": "L4, A10", "split_mode": "none", "main_gpu": 1}, "A10", 1),
        ({"gpu_info": "L4, A10", "devices": "CUDA1"}, "A10", 1),
        ({"gpu_info": "L4, L4, L4", "tensor_split": "1.00/0.00/1.00"}, "L4", 2),
        ({"devices": "none"}, None, None),
    ],
)
def test_the_testbed_is_the_gpus_that_were_used(change, accelerator, count):
    (draft,) = rows(change).drafts
    assert (draft.accelerator, draft.count) == (accelerator, count)


def test_zero_is_a_failure():
    (result,) = rows({"avg_ns": 0, "avg_ts": 0.0, "samples_ns": [], "samples_ts": []}).results
    assert (result.metric, result.status) == ("throughput", "failed")

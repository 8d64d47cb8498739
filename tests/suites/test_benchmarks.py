"""The bundled suite through the real command, on a CPU."""

import importlib
import json
import re
import statistics
from collections import defaultdict

import pytest

from perfwatch.bundled import bundled
from perfwatch.cli.run import run
from perfwatch.measure.trials import group, plan
from perfwatch.model.fields import case_key, case_name
from perfwatch.tracking.first_steps.demo_commits import Edit, reference_files

GPU_ONLY = r"triton|cudnn|graph|Paged|HostCopy|Upload"
WRONG_CODE = [
    Edit("plain", "F.linear(x, weight)", "F.linear(x, weight.flip(0))"),
    Edit("plain", "x.scales * weight.scales.T)", "x.scales * weight.scales.T.flip(1))"),
    Edit("plain", "weight.T)[: len(x)]", "weight.T)[: len(x)] + 1"),
    Edit("plain", "F.rms_norm(x, weight.shape, weight,", "F.rms_norm(x, weight.shape, None,"),
    Edit(
        "plain", "F.layer_norm(x, weight.shape, weight, bias,", "F.layer_norm(x, weight.shape, weight, None,"
    ),
    Edit("plain", "F.silu(gate) * up", "F.silu(up) * gate"),
    Edit("plain", "x.softmax(-1)", "x.softmax(0)"),
    Edit("plain", "logits.float() / temperature", "logits.float()"),
    Edit("plain", "cache[page, :, offset] =", "cache[page, :, offset - 1] ="),
    Edit("sdpa", "is_causal=True", "is_causal=False"),
    Edit("sdpa", "(grouped, keys, values,", "(grouped, keys, values.flip(2),"),
]


def by_case(document):
    cases = defaultdict(dict)
    for result in document["results"]:
        cases[case_name(result["benchmark"], result["params"])][result["metric"]] = result
    return cases


def run_edited(project, edits, *arguments):
    files = reference_files()
    for edit in edits:
        files = edit.applied_to(files)
    project.commit(files)
    return project.json("run", *arguments, exits=1)["runs"][0]["results"]


def test_every_case_runs_or_says_what_it_needs(project, monkeypatch, capsys):
    # One short round each: what is tested is that they run.
    for constant in ("MOST_ROUNDS", "FEWEST_ROUNDS", "MOST_SAMPLES_PER_TURN"):
        monkeypatch.setattr(plan, constant, 1)
    for module in (group, plan):
        monkeypatch.setattr(module, "WARM_UP_LIMIT", 0)
    files = {name: text + "warmup_time = 0\n" for name, text in reference_files().items()}
    project.commit(files | {"perfwatch.toml": "gpu_hour_price = 3.6\nshare_processes = true"})
    monkeypatch.chdir(project.root)
    run(as_json=True)
    printed = json.loads(capsys.readouterr().out)
    cases = by_case(printed["runs"][0])
    for name, results in cases.items():
        reasons = {result["reason"] for result in results.values() if result["status"] != "ok"}
        if re.search(GPU_ONLY, name):
            assert reasons == {"needs a CUDA GPU; found none"}, name
        elif "AllReduce" in name:
            assert reasons == {"needs 2 CUDA GPUs; found none"}
        elif "Checkpoints" in name:
            assert reasons == {"needs checkpoints in SUITE_MODEL and SUITE_DRAFT"}
        elif "throughput" in results:
            assert {"ttft_p50", "tpot_p50", "itl_p50", "latency_p50", "goodput", "peak_memory"} <= set(
                results
            )
            assert all(reason.startswith("no GPU") for reason in reasons), name  # energy
        else:
            assert not reasons, name
            assert "bandwidth" in results or re.search("accuracy|Launch", name), name

    rates = (results["throughput"] for results in cases.values() if "throughput" in results)
    rates_by_case = {case_key(rate["benchmark"], rate["params"]): rate["trials"] for rate in rates}
    assert len(printed["costs"]) == 10
    for cost in printed["costs"]:
        rates = rates_by_case[case_key(cost["benchmark"], cost["params"])]
        assert cost["value"] == pytest.approx(1000 / statistics.median(rate for (rate,) in rates))
    weights, cache = (results["kl_divergence"] for name, results in cases.items() if "accuracy" in name)
    assert weights["trials"][0][0] > cache["trials"][0][0] > 0
    (synthetic,) = (results for name, results in cases.items() if "synthetic_acceptance=0.8" in name)
    assert synthetic["synthetic_acceptance_rate"]["trials"][0][0] == pytest.approx(0.8, abs=0.1)


@pytest.mark.usefixtures("in_process")
def test_every_kernel_notices_wrong_code(project):
    results = run_edited(project, WRONG_CODE, "--bench", r"^(gemm|attention|rows)\.")
    ran = [result for result in results if result["status"] != "skipped"]
    assert len(ran) == 16
    assert all("wrong" in (result["reason"] or "") for result in ran), ran


@pytest.mark.usefixtures("in_process")
def test_every_decode_path_notices_wrong_code(project):
    edit = Edit(
        "decoder", "self.tokens[slots, positions]", "self.tokens[slots, (positions - 1).clamp(min=0)]"
    )
    results = run_edited(project, [edit], "--bench", r"^(decode|speculation|traffic)\.")
    ran = [result for result in results if result["status"] != "skipped"]
    assert len(ran) == 10
    assert all("wrong tokens" in (result["reason"] or "") for result in ran), ran


@pytest.mark.usefixtures("in_process")
def test_speculation_must_give_the_plain_tokens(project):
    edit = Edit("speculation", "deliver(chosen[: count + 1])", "deliver(chosen)")
    (result,) = run_edited(project, [edit], "--bench", "Synthetic")
    assert "not plain decoding's" in result["reason"]


@pytest.mark.usefixtures("in_process", "few_rounds")
def test_a_recorded_trace(project):
    trace = "seconds;prompt_tokens;output_tokens\n0;70;3\n0,6;5;1\n1,2;9;4\n99;9;9\n"
    settings = (
        '[env]\nSUITE_TRACE = "{tree}/monday.csv"\nSUITE_TRACE_REQUESTS = "3"\nSUITE_TRACE_SPEED = "20"'
    )
    project.commit(reference_files() | {"monday.csv": trace, "perfwatch.toml": settings})
    ((name, results),) = by_case(project.json("run", "--bench", "policy=static")["runs"][0]).items()
    assert re.search(r"traffic=monday-\w{6},", name)
    seconds, rate = (results[metric]["trials"][0][0] for metric in ("time", "throughput"))
    assert seconds * rate == pytest.approx(3 + 1 + 4)
    # The batch waits for the last request, 0.06 s after the first and 0.03 s after the second.
    assert min(map(min, results["ttft_mean"]["trials"])) > 0.03


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("0,5,5\n3600,5,5", {}, "would take 3,600 s to replay"),
        ("0,9000000,5", {}, "a request of 9,000,005 tokens"),
        ("0,5,5", {"SUITE_TRACE_REQUESTS": "0.5"}, "SUITE_TRACE_REQUESTS must be a number above zero"),
        ("0,5,5", {"SUITE_TRACE_SPEED": "nan"}, "SUITE_TRACE_SPEED must be a number above zero"),
        ("0,5,5", {"SUITE_TRACE": "trace.csv"}, "must be a whole path"),
    ],
)
def test_a_trace_that_cannot_be_replayed_is_refused(rows, settings, message, tmp_path, monkeypatch):
    (trace := tmp_path / "trace.csv").write_text(f"seconds,prompt_tokens,output_tokens\n{rows}")
    for name, value in ({"SUITE_TRACE": str(trace)} | settings).items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(bundled("suites"))
    with pytest.raises(ValueError, match=message):
        importlib.import_module("benchmarks.traffic")

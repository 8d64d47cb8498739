"""From traces to findings, on a simulated GPU."""

from functools import partial
from typing import get_args

import numpy as np
import pytest

from perfwatch.analysis.explaining.clues import Clues
from perfwatch.analysis.explaining.diagnosis import ADVICE, diagnose
from perfwatch.measure.profilers.rig import TritonKernel
from perfwatch.model.explanation import Cause, Kernel, KernelFacts, Pair, Part, Position
from perfwatch.model.run import Telemetry
from perfwatch.report.explanation import CAUSES, conclusion, timing
from perfwatch.tracking.explanations.profiled import with_compiled
from perfwatch.tracking.first_steps.demo_commits import reference_files
from tests.benchmarks.gpu_explain import EDITS, edited
from tests.fixtures.explanations import part
from tests.fixtures.simulated_gpu import profiled, trials

STEPS, LAYERS = 4, 8
NORM, LINEAR, ATTENTION = ("_rms_norm_kernel", 3), ("_linear_kernel", 40), ("_attention_kernel", 12)
PIECES = [
    (f"void at::native::vectorized_elementwise_kernel<4, at::native::{name}Functor<float> >(int)", 2)
    for name in ("Pow", "Mul", "Rsqrt", "Mul")
]
CAST = "void at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda(int)>(int)"
COMPILED = {
    "name": "_linear_kernel",
    "registers": 48,
    "spills": 0,
    "shared_bytes": 0,
    "uses_tensor_cores": True,
}


def decode(gpu, layer=(NORM, LINEAR, ATTENTION), last=(LINEAR,), graphs=True, each_step=None, steps=STEPS):
    """As the bundled decoder does it: a step's tokens are waited for once the next step is queued."""
    previous = None
    for _ in range(steps):
        gpu.python(50)
        gpu.copy("HtoD (Pageable -> Device)", 128, 1)
        kernels = [*layer * LAYERS, *last]
        if graphs:
            gpu.replay(kernels)
        for kernel in () if graphs else kernels:
            gpu.python(30)
            gpu.launch(kernel)
        if each_step:
            each_step(gpu)
        gpu.copy("DtoH (Device -> Pinned)", 64, 2)
        if previous:
            gpu.wait("cudaEventSynchronize", until=previous)
        previous = gpu.free_at


def item(gpu):
    with gpu.span("aten::item"), gpu.span("aten::_local_scalar_dense"):
        gpu.copy("DtoH (Device -> Pinned)", 8, 2)
        gpu.wait()


def upload(gpu, size=4_000_000, time=300):
    with gpu.span("aten::to"):
        gpu.copy("HtoD (Pageable -> Device)", size, time)
        gpu.wait()


def explained(head=None, base=None, *, seed=0, counters=None, position=None):
    """Each side is the keywords of `trials`, with those of `decode` as its "edit"."""
    chance = np.random.default_rng(seed)
    sides = [{"triton_kernels": [COMPILED]} | (side or {}) for side in (base, head)]
    case = profiled(
        *(partial(trials, partial(decode, **side.pop("edit", {})), chance, **side) for side in sides)
    )
    kernels = case.moved_kernels
    if counters:
        kernels = [
            each.model_copy(update={"head": each.head.model_copy(update={"counters": counters})})
            for each in kernels
        ]
    return case.explained(kernels, position, [], [])


def edit(**changes):
    return {"edit": changes}


SLOW_LINEAR = edit(layer=(NORM, ("_linear_kernel", 50), ATTENTION))
SPILLING = ("_linear_kernel", 90, {"registers per thread": 255})
CAUSED = {
    "unfused": (edit(layer=(*PIECES, LINEAR, ATTENTION)), "→ 0.00 µs, 32 → 0 launches"),
    "launch_bound": (edit(graphs=False), "4 → 0 replays of CUDA graphs"),
    "host_synchronisation": (
        edit(each_step=item) | {"waiting_lines": {"decoder.py: done = stop.item()": 4}},
        "0 → 4 waits in decoder.py: done = stop.item()",
    ),
    "transfer": (edit(each_step=upload), "0 → 16 MB"),
    "tensor_cores_unused": (
        edit(last=((CAST, 150), ("ampere_sgemm_128x32_tn", 100))),
        "ampere_sgemm: 0.00 → ",
    ),
    "register_spills": (
        edit(layer=(NORM, SPILLING, ATTENTION), last=(SPILLING,))
        | {"triton_kernels": [COMPILED, COMPILED | {"registers": 255, "spills": 234}]},
        "each thread spills 0 → 234 words, with 255 registers in use",
    ),
    "collectives": (edit(last=(LINEAR, ("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", 90))), "0 → 4 launches"),
    "memory_bound": (edit(last=(LINEAR, (CAST, 90))), "it does little but move data"),
    "host_work": (edit(each_step=lambda gpu: gpu.python(2000)), "host busy elsewhere"),
    "slower_kernel": (SLOW_LINEAR, "_linear_kernel: "),
}


@pytest.mark.parametrize("overhead", [1, 2.5])
@pytest.mark.parametrize("cause", CAUSED)
def test_the_top_finding_names_the_cause_and_cites_its_evidence(cause, overhead):
    head, evidence = CAUSED[cause]
    case = explained(head | {"overhead": overhead}, {"overhead": overhead})
    (finding,) = case.findings
    assert (case.verdict, finding.cause, finding.answer) == ("regression", cause, "optimise")
    assert finding.share == pytest.approx(1, abs=0.15)
    assert evidence in " ".join(finding.evidence)
    changes = [part.seconds.difference for part in case.parts]
    assert sum([*changes, case.other_seconds, case.unexplained_seconds]) == pytest.approx(
        case.seconds.difference
    )
    assert abs(case.unexplained_seconds) < 0.1 * case.seconds.difference


@pytest.mark.parametrize("faults", [{"inflation": 5}, {"clock_offset": 200}, {"clock_offset": -1000}])
@pytest.mark.parametrize("cause", ["host_synchronisation", "transfer", "launch_bound", "unfused"])
def test_the_profilers_own_faults_do_not_change_the_cause(cause, faults):
    assert explained(CAUSED[cause][0] | {"faults": faults}, {"faults": faults}).findings[0].cause == cause


def test_casts_around_a_new_product_are_not_an_unfused_kernel():
    rounding = CAST.replace("direct", "bfloat16"), 20
    case = explained(edit(last=((CAST, 150), ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", 60), rounding)))
    assert (case.findings[0].cause, case.findings[0].summary) == (
        "memory_bound",
        "elementwise<direct_copy> is new.",
    )


def diagnosed(seconds, *parts, **clues):
    found = diagnose(Clues(Pair(base=seconds[0], head=seconds[1]), [Part(**each) for each in parts], **clues))
    return [(finding.cause, finding.summary) for finding in found]


def swapped(old, new, seconds, **kind):
    return part(old, seconds, 0, count=(1, 0), **kind), part(new, 0, seconds, count=(0, 1), **kind)


def test_kernels_that_were_only_renamed_are_no_cause():
    renamed = (
        *swapped("triton_poi_add", "triton_poi_add_view", 5),
        *swapped("triton_red_sum", "triton_red_sum_view", 4),
    )
    found = diagnosed((20, 22), *renamed, part("attend", 10, 12), is_slower=True)
    assert found == [("slower_kernel", "attend takes longer.")]


def test_a_product_that_has_a_successor_was_not_unfused():
    pieces = [
        part(name, 0, time, count=(0, 2), kind="operator")
        for name, time in (("aten::copy_", 20), ("aten::mul_", 1))
    ]
    found = diagnosed(
        (10, 31), *pieces, *swapped("aten::mm", "aten::addmm", 10, kind="operator"), is_slower=True
    )
    assert found == [("memory_bound", "aten::copy_ is new.")]


def test_memory_does_not_bound_what_takes_a_microsecond():
    found = diagnosed((4e-6, 6e-6), part("elementwise<add>", 2e-6, 4e-6, count=(1, 2)), is_slower=True)
    assert [cause for cause, _ in found] == ["slower_kernel"]


def test_a_paced_case_is_explained_by_its_work_and_not_by_batching():
    def paced(gpu, time):
        for arrival in range(4):
            gpu.launch(("prefill", time))
            gpu.now = max(gpu.now, 5000 * (arrival + 1))

    chance = np.random.default_rng(0)
    sides = [
        partial(
            trials, partial(paced, time=time), chance, values={"ttft_p50": time / 1e6, "ttft_p99": time / 1e5}
        )
        for time in (300, 900)
    ]
    case = profiled(*sides).explained([], None, [], [])
    assert (case.verdict, [each.summary for each in case.findings]) == (
        "unchanged",
        ["prefill takes longer."],
    )
    assert "; ttft p" in timing(case)
    assert conclusion(case.model_copy(update={"findings": []})) == "No clear cause."


def test_a_small_copy_that_now_blocks_is_a_transfer():
    (finding,) = explained(edit(each_step=partial(upload, size=64, time=1))).findings
    assert (finding.cause, "aten::to blocks 0 → 4 times" in finding.evidence) == ("transfer", True)


@pytest.mark.parametrize("graphs", [True, False])
def test_identical_code_has_no_finding(graphs):
    cases = [explained(edit(graphs=graphs), edit(graphs=graphs), seed=seed) for seed in range(15)]
    assert [case.findings for case in cases] == [[]] * 15
    assert [case.kernels for case in cases] == [[]] * 15


def test_an_improvement_has_its_parts_and_no_finding():
    case = explained(base=SLOW_LINEAR)
    assert (case.findings, case.parts[0].name, case.parts[0].moved) == ([], "_linear_kernel", True)
    assert "faster" in conclusion(case)


def test_a_change_that_is_spread_thinly_has_no_clear_cause():
    kernels = [f"kernel_{letter}" for letter in "abcdefgh"]
    case = explained(*(edit(layer=tuple((name, time) for name in kernels)) for time in (11, 10)))
    assert (case.verdict, conclusion(case)) == ("regression", "No clear cause.")


def test_a_kernel_that_replaces_another_answers_only_for_the_difference():
    case = explained(edit(layer=(NORM, LINEAR, ("flash_fwd_kernel", 15))))
    assert (case.findings[0].summary, case.findings[0].share) == (
        "flash_fwd_kernel is new.",
        pytest.approx(1, abs=0.2),
    )
    assert [(part.appeared, part.vanished) for part in case.parts[:2]] == [(True, False), (False, True)]


@pytest.mark.parametrize(
    ("dram", "sm", "cause", "answer"),
    [
        (0.92, 0.2, "memory_bound", "add_gpus"),
        (0.65, 0.2, "memory_bound", "optimise"),
        (0.3, 0.85, "compute_bound", "add_gpus"),
        (0.3, 0.2, "slower_kernel", "optimise"),
    ],
)
def test_counters_tell_what_bounds_a_kernel(dram, sm, cause, answer):
    (finding,) = explained(SLOW_LINEAR, counters={"dram_throughput": dram, "sm_throughput": sm}).findings
    assert (finding.cause, finding.answer) == (cause, answer)
    assert f"{dram:.0%} of DRAM's peak" in finding.evidence[1]


def test_a_kernel_that_fell_away_from_memorys_peak_is_not_bound_by_it():
    base, head = (
        {
            "full_name": "k",
            "counters": {"dram_throughput": dram, "sm_throughput": 0.1, "bank_conflicts": conflicts},
        }
        for dram, conflicts in ((0.89, 0), (0.62, 0.92))
    )
    kernels = {"k": Kernel(name="k", base=base, head=head)}
    (finding,) = diagnose(Clues(Pair(base=10, head=15), [Part(**part("k", 10, 15))], True, kernels))
    assert (finding.cause, finding.evidence[-1]) == ("slower_kernel", "bank conflicts: 0% → 92%")


def test_counters_tell_that_a_kernel_gave_up_its_tensor_cores():
    assert explained(SLOW_LINEAR, counters={"tensor_core_use": 0}).findings[0].cause == "tensor_cores_unused"


@pytest.mark.parametrize(
    ("share", "cause"), [(0.7, "compute_bound"), (0.2, "slower_kernel"), (1.4, "slower_kernel")]
)
def test_without_counters_the_roofline_tells(share, cause):
    work = {"seconds": 1, "flops": 1, "moved_bytes": 1, "precision": "bf16", "bound": "compute"}
    position = Position(**work, share_of_roof=share, is_impossible=share > 1)
    assert explained(SLOW_LINEAR, position=position).findings[0].cause == cause


@pytest.mark.parametrize(("reasons", "is_blamed"), [(["power cap"], True), ([], False)])
def test_the_power_cap_is_blamed_only_if_the_card_reported_it(reasons, is_blamed):
    head = {"gpu_pace": 1.1, "telemetry": Telemetry(lowest_clock_mhz=1700, throttle_reasons=reasons)}
    finding = explained(head, {"telemetry": Telemetry(lowest_clock_mhz=1980)}).findings[0]
    assert (finding.cause == "power_cap", finding.answer == "add_gpus") == (is_blamed, is_blamed)


@pytest.mark.parametrize(("pause", "causes"), [(2000, ["batching"]), (0, [])])
def test_a_long_tail_is_batchings_only_on_an_idle_gpu(pause, causes):
    waiting = edit(each_step=lambda gpu: gpu.python(pause))
    case = explained(*(waiting | {"values": {"ttft_p50": 0.01, "ttft_p99": tail}} for tail in (0.2, 0.02)))
    assert [finding.cause for finding in case.findings] == causes


@pytest.mark.parametrize("evidence", [{"preemptions": (30, 1)}, {"kv_cache_usage": (0.98, 0.6)}])
def test_a_full_cache_explains_steps_that_were_added(evidence):
    head, base = ({name: pair[side] for name, pair in evidence.items()} for side in (0, 1))
    (finding,) = explained(edit(steps=6) | {"values": head}, {"values": base}).findings
    assert (finding.cause, finding.answer) == ("kv_cache", "add_gpus")
    assert explained(edit(steps=6)).findings[0].summary == "_linear_kernel runs more often."


def test_the_profilers_overhead_is_stated():
    eager = edit(graphs=False) | {"overhead": 2}
    assert "Idle times are cut" in explained(eager, eager).notes[0]


def test_the_configuration_that_ran_is_told_from_an_autotuners_losers():
    sizes = [(48, 0, 9000), (255, 80, 9000), (255, 20, 40_000)]
    compiled = [
        TritonKernel(**COMPILED | {"registers": r, "spills": s, "shared_bytes": b}) for r, s, b in sizes
    ]
    ran = KernelFacts(full_name="_linear_kernel", registers=255, shared_bytes=10_024)
    assert with_compiled(ran, compiled).spills == 80
    assert with_compiled(ran.model_copy(update={"full_name": "other"}), compiled).spills is None


def test_every_cause_has_a_name_and_advice():
    assert set(get_args(Cause)) == set(CAUSES) == set(ADVICE)


@pytest.mark.parametrize("cause", EDITS)
def test_the_benchmarks_edits_fit_the_reference_code(cause):
    changed = {name: text for name, text in edited(EDITS[cause]).items() if text != reference_files()[name]}
    assert [compile(text, name, "exec") for name, text in changed.items()]


def test_where_the_profile_overshoots_a_trifle_in_it_is_no_finding():
    parts = [Part(**part("sort", 0, 30, count=(0, 1))), Part(**part("fill", 0, 2, count=(0, 1)))]
    (finding,) = diagnose(Clues(Pair(base=10, head=15), parts, is_slower=True))
    assert (finding.summary, finding.share) == ("sort is new.", 30 / 32)

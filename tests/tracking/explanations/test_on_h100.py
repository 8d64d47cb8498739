"""From profiles to findings, on what an H100 recorded of real edits to the decoder."""

import itertools
from dataclasses import replace

import pytest

from perfwatch.analysis.explaining.timeline import IDLE, profile_of
from perfwatch.bench.workers.profiling import CALL_RANGE, SAMPLE_RANGE
from perfwatch.formats.kineto import read_calls
from perfwatch.report.terminal.explanation import case_lines
from tests.benchmarks.gpu_explain import EDITS
from tests.fixtures import recorded_explanations as recorded

STEPS, LAYERS, BATCH, VOCABULARY = 63, 16, 8, 128_256
EVIDENCE = {
    "unfused": "_rms_norm_kernel: 3.61 → 0.10 ms, 2,112 → 64 launches",
    "launch_bound": "64 → 0 replays of CUDA graphs",
    "host_synchronisation": "63 waits in suites/reference/decoder.py: assert choice.tokens[0].item() >= 0",
    "transfer": "80 → 143 copies, 0 → 258.6 MB",
    "tensor_cores_unused": "0 → 64 launches, without Tensor Cores",
    "register_spills": "each thread spills 0 → 234 words, with 255 registers in use",
}


@pytest.mark.parametrize("counters", [True, False])
@pytest.mark.parametrize("cause", sorted(EDITS.keys() - {"none"}))
def test_each_edit_has_its_cause_and_no_other(cause, counters):
    case = recorded.explained(cause, counters)
    (finding,) = case.findings
    assert (case.verdict, finding.cause) == ("regression", cause)
    assert finding.share > 0.95
    assert any(EVIDENCE[cause] in line for line in finding.evidence)
    assert abs(case.unexplained_seconds) < 0.05 * case.seconds.difference


def test_renames_have_no_finding_and_move_nothing():
    case = recorded.explained("none")
    assert (case.verdict, case.findings, case.kernels) == ("unchanged", [], [])
    assert not any(part.moved for part in case.parts)


def first_rounds(blocks):
    """Two sides must have as many."""
    return [[replace(t, readings={m: v[:1] for m, v in t.readings.items()}) for t in b] for b in blocks]


def test_no_two_runs_of_the_same_base_give_a_finding():
    # They were minutes apart, which is harder than taking turns.
    for one, other in itertools.permutations(EDITS, 2):
        base, head = (first_rounds(recorded.trials(cause, "base")) for cause in (one, other))
        case = recorded.profiled(one, base=base, head=head)
        assert case.explained(case.moved_kernels, None, [], []).findings == [], (one, other)


def test_a_retuned_kernel_is_counted_on_the_same_layer_of_both_sides():
    (kernel,) = recorded.explained("register_spills").kernels
    assert (kernel.base.grid, kernel.head.grid) == ("1x32", "1x8")  # 2,048 outputs, in tiles of 64 and 256
    assert kernel.head.counters["dram_throughput"] < kernel.base.counters["dram_throughput"] / 10
    assert kernel.head.stalls[0].reason == "waiting for global or local memory"


def test_a_shape_that_went_to_another_kernel_is_not_set_beside_one_that_stayed():
    linear = {each.name: each for each in recorded.explained("tensor_cores_unused").kernels}["_linear_kernel"]
    assert (linear.base.grid, linear.head) == ("1x2004", None)


@pytest.mark.parametrize("cause", ["unfused", "tensor_cores_unused", "register_spills"])
def test_every_moved_kernel_has_counters_in_a_table_that_fits_a_terminal(cause):
    case = recorded.explained(cause)
    sides = [facts for kernel in case.kernels for facts in (kernel.base, kernel.head) if facts]
    assert sides
    assert all((len(facts.counters), len(facts.stalls)) == (7, 3) for facts in sides)
    assert 0 < max(len(line.plain) for line in case_lines(case) if "stall: " in line.plain) <= 100


@pytest.mark.parametrize(
    ("cause", "wait"),
    [("host_synchronisation", ("synchronisation", "aten::item")), ("transfer", ("transfer", "aten::to"))],
)
def test_a_real_trace_is_shared_out_whole_with_the_kernels_inside_its_graphs(cause, wait):
    (call,) = read_calls(recorded.trace(cause), SAMPLE_RANGE, CALL_RANGE, device_time_only=False)
    profile = profile_of([call], on_gpu=True)
    assert profile.whole == pytest.approx(call.end - call.start)
    assert (profile.graph_launches, profile.lost_launches) == (STEPS + 1, 0)
    assert profile.counts["kernel", "_attention_kernel"] == STEPS * LAYERS
    assert profile.waits[wait] == STEPS
    assert max(IDLE.values(), key=profile.seconds.__getitem__) == IDLE[wait[0]]
    uploaded = profile.copied_bytes["copy", "Memcpy HtoD (Pageable -> Device)"]
    assert uploaded == pytest.approx(STEPS * BATCH * VOCABULARY * 4 * (cause == "transfer"), abs=1e5)

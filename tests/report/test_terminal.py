import io

import pytest
from rich.cells import cell_len
from rich.console import Console

from perfwatch.report.terminal.comparison import comparison_lines
from perfwatch.report.terminal.run import run_lines
from perfwatch.report.text import plain
from tests.fixtures.documents import comparison, result, row, run, sha, unmeasured_row

HOSTILE = "[red]a[/blue] :smile: \x1b]0;title\x07\x1b[2J\x9b1m\r\u202e\nNo regression found"

EXPECTED_COMPARISON = """\
base  1405df66 (main) Add the decoder
head  1a954628 (HEAD) Fuse the norm
on    NVIDIA H100 80GB HBM3, in 1 min 15 s

                base    head  change    95% interval  could see  verdict
kernels.time_rmsnorm
  time, µs     250.0   262.5   +5.0%    +4.0 … +6.0%       1.2%  regression
kernels.time_attention
  time        newly failed: out of memory
decode.time_generate(batch=8)
  tokens/s     1,000   1,150  +15.0%  +14.0 … +16.0%       1.2%  improvement
  $/M tokens  0.6944  0.6039  −13.0%  −13.8 … −12.3%       1.2%  improvement
  power, W     400.0   480.0  +20.0%  +19.0 … +21.0%       1.2%  changed
  2.000 GB peak · wall · 8 processes a side
kernels.time_gemm(n=4096)
  time, µs     250.0   250.2   +0.1%    −0.4 … +0.6%       1.2%  unchanged

Cost assumes $2.50 per GPU-hour, always busy (gpu_hour_price).
Energy is the whole card's. Idle, it drew 70 W, which is not subtracted.
Regressed: 1 regression, 1 failed, 1 improvement, 1 unchanged.
"""


def printed(lines):
    console = Console(file=io.StringIO(), soft_wrap=True, highlight=False, color_system=None)
    for line in lines:
        console.print(line)
    return console.file.getvalue()


def report(rows=None, **changes):
    return printed(comparison_lines(comparison(rows, **changes).comparison))


def test_a_comparison():
    assert report(gpu_hour_price=2.5, idle_watts=70) == EXPECTED_COMPARISON


def test_percentiles_and_the_roofline_are_folded_until_they_move():
    def describing(metric, value, unit="s", verdict="unchanged"):
        return row(metric=metric, unit=unit, base=value, head=value, verdict=verdict, gating=False)

    rows = [row(), describing("roofline", 0.915, "share"), describing("itl_p99", 0.02, verdict="regression")]
    lines = report([*rows, describing("ttft_p95", 0.009), describing("ttft_p50", 0.007)]).splitlines()
    assert "  head's ttft: p50 7.000 ms, p95 9.000 ms" in lines
    assert [line for line in lines if line.startswith("  91.50% of the roofline")]
    assert [line.split()[-1] for line in lines if line.startswith("  itl p99, ms")] == ["worse"]


@pytest.mark.parametrize(("change", "has_line"), [(0.12, False), (0.5, True)])
def test_a_tail_that_moved_more_than_its_mean_has_a_line(change, has_line):
    moved = {"ttft_mean": 0.1, "ttft_p99": change}
    rows = [row(metric=name, change=moved[name], verdict="regression", gating=False) for name in moved]
    assert ("ttft p99, " in report([row(), *rows])) == has_line


def test_a_run_with_its_cost():
    results = [result(metric=f"ttft_p{percent}", unit="ms", trials=[[percent]]) for percent in (95, 50)]
    results.append(result(metric="ttft_mean", unit="ms", trials=[[60]]))
    results.append(result(metric="throughput", unit="tokens/s", trials=[[1000]], gating=True))
    assert printed(run_lines(run(results=results), gpu_hour_price=3.6)).splitlines()[1:] == [
        "    throughput  1,000 tokens/s",
        "    ttft_mean   60.00 ms; p50 50.00 ms, p95 95.00 ms",
        "    cost        1.000 $/M tokens",
        "  Cost assumes $3.60 per GPU-hour, always busy (gpu_hour_price).",
    ]
    assert "unavailable: no gpu_hour_price is set" in printed(run_lines(run(results=results)))


def test_a_run():
    results = [
        result(metric="peak_memory", unit="MB", trials=[[512]]),
        result(unit="us", trials=[[99], [100], [101]], gating=True, method="device"),
        result(benchmark="imported", trials=[[1], [1]], gating=True),
        result(benchmark="broken", status="failed", reason="Traceback\nValueError", trials=[]),
        result(benchmark="left_out", status="skipped", trials=[]),
    ]
    assert printed(run_lines(run(results=results))).splitlines() == [
        "  kernels.time_gemm",
        "    time         100.0 µs  ± 1.0% between 3 processes, device",
        "    peak_memory  512.0 MB",
        "  imported",
        "    time  1.000 s  ± 0.0% between 2 processes",
        "  broken",
        "    time  failed: Traceback",
        "      ValueError",
        "  left_out",
        "    time  skipped",
    ]


@pytest.mark.parametrize(
    ("rows", "changes", "headline"),
    [
        ([], {}, "Nothing could be judged."),
        ([row()], {}, "No regression found: 1 unchanged."),
        ([row()], {"interrupted": True}, "Interrupted: 1 unchanged."),
        ([row(verdict="inconclusive")], {}, "Nothing could be judged: 1 inconclusive."),
        ([unmeasured_row(verdict="failed", newly_failed=True)], {}, "Newly failing: 1 failed."),
    ],
)
def test_the_last_line_is_the_outcome(rows, changes, headline):
    assert report(rows, **changes).splitlines()[-1] == headline


def test_a_gating_metric_is_never_folded_away():
    assert "power, W" in report([row(metric="power", unit="W")])
    assert "power, W" not in report([row(), row(metric="power", unit="W", gating=False)])


def test_columns_line_up_after_wide_characters():
    lines = report([row(metric="遅延"), row(metric="latency")]).splitlines()
    first, second = (cell_len(line) for line in lines if line.endswith("unchanged"))
    assert first == second


def test_hostile_names_stay_text_and_forge_no_line():
    named = {"benchmark": HOSTILE, "params": {HOSTILE: HOSTILE}, "metric": HOSTILE, "unit": HOSTILE}
    named |= {"method": HOSTILE, "reason": HOSTILE}
    head = {"label": HOSTILE, "sha": sha(1), "subject": HOSTILE}
    text = report([row(**named, processes=4)], head=head, testbed={"name": HOSTILE}, notes=[HOSTILE])
    text += printed(run_lines(run(results=[result(**named)])))
    assert "[red]a[/blue] :smile:" in text
    assert text.replace("\n", "").isprintable()
    assert [line for line in text.splitlines() if line.startswith("No regression")] == [
        "No regression found: 1 unchanged."
    ]


def test_a_file_name_that_is_not_utf_8_can_be_printed():
    assert plain("caf\udce9.py").plain.encode() == b"caf .py"

import re
import shlex
from typing import get_args

import pytest

from perfwatch.model.pull import Part, Standing
from perfwatch.report.pull.comment import render, title
from perfwatch.report.pull.sections import MARKER
from tests.fixtures.documents import row, sha, unmeasured_row
from tests.fixtures.pull_reports import (
    BASE,
    HEAD,
    LOG,
    URL,
    accepting,
    decoding,
    failing,
    fences_in,
    moved,
    noisy,
    part,
    report,
    slower,
    standing_as,
    visible,
    visible_lines,
)

DECODE = "decode.Launching.time_generate(model=1b, batch=8, mode=graph)"
WHERE = f"Head 1a954628 against base 1405df66 (`main`) on `NVIDIA H100 80GB HBM3` · [Dashboard]({URL})"
FIRST_LINES = {
    "regressed": "❌ **Action needed: 1 case regressed.**",
    "unapproved": "⏸️ **Approval needed: not measured until someone with write access approves this commit.**",
    "failed": "⚠️ **Action needed: the measurement failed, so there is no verdict.**",
    "lost": "⚠️ **Rerun needed: the measurement did not finish, so there is no verdict.**",
    "no_baseline": "⚠️ **Action needed: there is no baseline, so there is no verdict.**",
    "pending": "⏳ **No action yet: the measurement is pending.**",
    "cancelled": "⚠️ **Rerun needed: the measurement was cancelled, so there is no verdict.**",
    "waived": "⚪ **No action needed: there is no baseline and no verdict, and that was accepted.**",
    "accepted": "☑️ **No action needed: 1 case got worse, and that was accepted.**",
    "passed": "✅ **No action needed: no regression found.**",
    "inconclusive": "⚪ **No action required, but no verdict: the measurement was inconclusive.**",
    "not_measured": "⚪ **No action required, but no verdict: performance was not measured.**",
}


def shown(rows, **header):
    return visible(render(report(part(rows, **header))))


class TestFirstLine:
    @pytest.mark.parametrize("standing", get_args(Standing))
    def test_says_whether_to_act(self, standing):
        subject = standing_as(standing)
        comment = render(subject)
        assert subject.standing == standing
        assert comment.startswith(f"{MARKER}\n{FIRST_LINES[standing]}")
        assert title(subject) == FIRST_LINES[standing].split("**")[1].removesuffix(".")

    def test_a_missing_baseline_is_never_green(self):
        """User report 7."""
        text = visible(render(standing_as("no_baseline", takes_commands=True)))
        assert "✅" not in text
        assert "no regression" not in text
        assert "**No baseline:** `kernels.time_gemm`. Reason: `on the base: no suite`." in text
        assert "`/perfwatch accept <reason>` to go on without a baseline" in text

    def test_an_interrupted_run_is_no_pass(self):
        text = shown([row()], interrupted=True)
        assert text.startswith(FIRST_LINES["lost"])
        assert "its results are partial" in text

    def test_names_the_cases_that_newly_fail(self):
        first = shown([failing(benchmark=f"k.time_{name}") for name in "abcde"]).split("\n")[0]
        assert first.endswith("5 cases newly fail.** Failing: `k.time_a`, `k.time_b`, `k.time_c` and more.")

    def test_inconclusive_cases_are_named_without_blocking(self):
        text = shown([row(), *(noisy(benchmark=f"n{index}") for index in range(7))])
        assert text.startswith("✅ **No action needed: no regression found; 7 cases inconclusive.**")
        assert "**Inconclusive, not blocking:** `n0`, `n1`, `n2`, `n3`, `n4` and 2 more." in text


class TestShortComments:
    def test_a_clean_result_is_two_lines(self):
        rows = [row(params={"n": str(n)}, detectable=size) for n, size in enumerate([0.011, 0.013, 0.045])]
        assert visible_lines(render(report(part(rows), takes_commands=True))) == [
            f"{FIRST_LINES['passed']} 3 cases unchanged. "
            "Smallest visible change: 1.1% to 4.5% (median 1.3%).",
            WHERE,
        ]

    def test_two_lines_still_hold_caveats_and_what_was_left_out(self):
        left_out = unmeasured_row(benchmark="b", verdict="skipped", reason="not measured: out of time")
        first, second = shown([row(), left_out], notes=["Too warm.", "Other."]).split("\n")
        assert "2 cases: 1 unchanged, 1 not measured." in first
        assert second == f"{WHERE} · Not measured: `out of time` · Caveat: `Too warm.` and 1 more"

    def test_pending_is_two_lines(self):
        waiting = Part(stage="queued", reason="no agent has an H100", log_url=LOG)
        assert visible_lines(render(report(waiting, takes_commands=True))) == [
            FIRST_LINES["pending"],
            f"Queued: `no agent has an H100` · Head 1a954628 · [Log]({LOG})",
        ]

    def test_a_notice_follows_the_first_line(self):
        lines = visible_lines(render(standing_as("passed", notices=["@bob has no write access."])))
        assert lines[1] == "> `@bob has no write access.`"


class TestResults:
    def test_a_regression_in_full(self):
        rows = [row(), *decoding(-0.087, -0.02), failing(benchmark="kernels.time_attention")]
        impact = {"dollars_per_month": 1432.1, "kwh_per_month": 210.4}
        measured = part(rows, impact=impact, gpu_hour_price=2.5, notes=["The card was throttled."])
        assert visible(render(report(measured, takes_commands=True))).split("\n") == [
            "❌ **Action needed: 1 case regressed and 1 case newly fails.** "
            "Failing: `kernels.time_attention`.",
            "- **Newly fails:** `kernels.time_attention`, with `out of memory`",
            "| Case | Metric | Before → after | Change | 95% interval |",
            "| :-- | :-- | --: | --: | --: |",
            f"| `{DECODE}`<br>**regressed** "
            "| latency, ms<br>tokens/s<br>J/request<br>$/M tokens<br>power, W "
            "| 243.2 → 266.4<br>4,210 → 3,844<br>12.50 → 13.42<br>0.1650 → 0.1807<br>411.0 → 402.8 "
            "| **+9.5%**<br>**−8.7%**<br>**+7.3%**<br>**+9.5%**<br>**−2.0%** "
            "| +9.1 … +9.9%<br>−9.1 … −8.3%<br>+6.9 … +7.7%<br>+9.1 … +10.0%<br>−2.4 … −1.6% |",
            "**Cost:** +$1,432.10 and +210.4 kWh a month, modelled.",
            "3 cases: 1 newly failing, 1 regressed, 1 unchanged. Smallest visible change: 1.2%.",
            WHERE,
            "- Caveat: `The card was throttled.`",
            "- Cost assumes $2.50 per busy GPU-hour.",
            "To reproduce:",
            "```sh",
            "git fetch origin pull/12/head",
            f"perfwatch compare {BASE} {HEAD} \\",
            r"  --bench '^kernels\.time_attention$' " + "\\",
            r"  --bench '^decode\.Launching\.time_generate\(model=1b, batch=8, mode=graph\)$'",
            "```",
            "**Next:** push a fix, or comment `/perfwatch accept <reason>` if this is intended. "
            "`/perfwatch run [regex]` measures again, and `/perfwatch explain` shows every metric. "
            "Commands need write access.",
        ]

    def test_cost_is_left_out_without_a_price(self):
        text = shown(decoding(-0.087, 0))
        assert "| latency, ms<br>tokens/s<br>J/request |" in text
        assert "unavailable" not in text

    def test_a_trade_off_is_told_with_its_effects(self):
        text = shown(decoding(0.15, 0.2), gpu_hour_price=2.5)
        assert "<br>**regressed** in energy per request |" in text
        assert (
            f"**Trade-off** in `{DECODE}`: 15% faster and 20% more power. "
            "Net: 4.3% more J/request and 13% lower $/M tokens."
        ) in text

    def test_a_trade_off_may_leave_energy_as_it_was(self):
        assert "10% faster and 10% more power. Net: no change in J/request." in shown(decoding(0.1, 0.1))

    def test_the_worst_come_first_then_the_accepted_then_improvements(self):
        accepted = slower(0.5, benchmark="accepted")
        rows = [moved(-0.6, 1, "improvement", benchmark="better"), accepted, slower(benchmark="small")]
        measured = part([*rows, slower(0.2, benchmark="large")])
        text = visible(render(report(measured, acceptances=[accepting(part([accepted]))])))
        assert re.findall(r"^\| `(\w+)`<br>(.+?) \|", text, re.M) == [
            ("large", "**regressed**"),
            ("small", "**regressed**"),
            ("accepted", "accepted by `alice`"),
            ("better", "improved"),
        ]
        assert "2 cases regressed" in text
        assert "**Accepted** by `alice`: `for accuracy`" in text

    def test_a_regression_past_what_was_accepted_needs_action(self):
        subject = report(part([slower(0.2)]), acceptances=[accepting(part([slower(0.05)]))])
        assert title(subject) == "Action needed: 1 case regressed"

    def test_counts_are_of_cases(self):
        others = [
            unmeasured_row(benchmark=verdict, verdict=verdict)
            for verdict in ("failed", "new", "gone", "skipped")
        ]
        text = shown([*decoding(0, 0), *decoding(0.1, 0, batch=1), noisy(), *others])
        assert (
            "7 cases: 1 failing on the base too, 1 improved, 1 inconclusive, "
            "1 new, 1 gone, 1 unchanged, 1 skipped."
        ) in text

    def test_a_move_that_raises_no_alarm_is_folded(self):
        text = shown([row(), moved(0.3, 2e9, "regression", metric="peak_memory", unit="B", gating=False)])
        assert text.startswith(FIRST_LINES["passed"])
        assert "peak memory, GB" in text.split("only in metrics that raise no alarm</summary>")[1]

    def test_a_change_from_zero_has_no_percentage(self):
        from_zero = row(verdict="regression", base=0, head=3, change=None, interval=None, metric="value")
        assert "| 0 → 3.000 | – | – |" in shown([from_zero])

    @pytest.mark.parametrize(
        ("impact", "line"),
        [
            ({"reason": "no price"}, "**Monthly cost:** unavailable (`no price`)."),
            ({"dollars_per_month": 0, "kwh_per_month": 0}, "**Monthly cost:** no change, modelled."),
            (
                {"dollars_per_month": -3, "reason": "no energy"},
                "**Cost:** −$3.00 a month, modelled. Incomplete: `no energy`.",
            ),
        ],
    )
    def test_a_missing_monthly_figure_has_its_reason(self, impact, line):
        assert line in shown([slower()], impact=impact).split("\n")


class TestReproducing:
    def test_a_test_merge_is_named_and_fetched_by_its_hash(self):
        merge = sha("merge")
        text = shown([slower()], head={"label": "HEAD", "sha": merge})
        assert f"Head 1a954628, as test merge {merge[:8]}, against base 1405df66" in text
        assert f"git fetch origin {merge}\nperfwatch compare {BASE} {merge} " in text

    @pytest.mark.parametrize("name", ["a.b(c)[0]", "it's $(x) `y` ```", "two\nlines\u202e", "x" * 500])
    def test_the_pattern_selects_its_case(self, name):
        (script,) = fences_in(render(report(part([slower(benchmark=name)]))))
        *_, flag, pattern = shlex.split(script.replace("\\\n", ""))
        assert flag == "--bench"
        assert re.search(pattern, name)
        assert not re.search(pattern, f"other.{name}")


class TestCommands:
    @pytest.mark.parametrize("standing", get_args(Standing))
    def test_none_is_mentioned_where_none_is_heard(self, standing):
        assert "/perfwatch" not in render(standing_as(standing))

    def test_approval_names_the_whole_hash(self):
        assert fences_in(render(standing_as("unapproved", takes_commands=True))) == [
            f"/perfwatch run {HEAD}\n"
        ]


class TestExplanation:
    def explained(self, rows):
        return visible(render(report(part(rows), explained=True))).split("<details open>")[1]

    def test_gives_every_metric_and_the_rule(self):
        text = self.explained([*decoding(-0.087, 0), moved(0.002, 0.007, "unchanged", **self.ttft())])
        assert "3 of 6 metrics moved. Measured by `wall`, in 8 processes a side." in text
        assert "| TTFT p95, ms | 7.000 → 7.014 | +0.2% | −0.2 … +0.6% | 1.2% | unchanged |" in text
        assert "| peak memory, GB | 3.100 → 3.100 |" in text
        assert (
            "- throughput: regression, since **−8.7%** is past the 1.0% threshold, "
            "and its interval (−9.1 … −8.3%) is clear of zero."
        ) in text

    def ttft(self):
        case = {key: decoding(0, 0)[0][key] for key in ("benchmark", "params")}
        return case | {"metric": "ttft_p95", "gating": False}

    def test_says_why_a_case_is_inconclusive(self):
        text = self.explained([noisy()])
        assert "its interval (−3.0 … +7.0%) reaches past the ±3.0% tolerance, yet includes zero." in text

    def test_blames_no_noise_where_another_reason_was_recorded(self):
        text = self.explained([moved(-0.2, 1, "inconclusive", reason="a process failed")])
        assert "- time: inconclusive; `a process failed`." in text

    def test_one_part_among_many_is_still_explained(self):
        waiting = [Part(name=str(n), stage="queued") for n in range(40)]
        assert "1 of 1 metric moved" in render(report(part([slower()]), *waiting, explained=True))

    def test_many_changes_leave_room_for_an_inconclusive_case(self):
        text = self.explained([*(slower(params={"n": str(n)}) for n in range(50)), noisy(benchmark="noisy")])
        assert "every metric of 12 of 51 cases" in text
        assert "`noisy`: inconclusive." in text

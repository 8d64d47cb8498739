from itertools import permutations

import pytest

from perfwatch.report.pull.merged import alert_marker, render_alert, render_retraction
from perfwatch.report.pull.sections import MARKER
from tests.fixtures.pull_reports import BASE, HEAD, alert, finding, visible

FOUND = "the regression found after this was merged"


def shown(accepted_by=None, **details):
    return visible(render_alert("acme/engine", alert(**details), accepted_by))


def test_no_marker_starts_another():
    markers = [MARKER, *map(alert_marker, [1, 10, 11])]
    assert not any(one.startswith(other) for one, other in permutations(markers, 2))
    assert render_alert("p", alert(), None).startswith(alert_marker(4))


def test_a_confirmed_regression_in_full():
    proof, impact = {"investigation": 1, "culprit": HEAD}, {"dollars_per_month": 12, "kwh_per_month": 3}
    assert shown(proof=proof, impact=impact).split("\n") == [
        "❌ **Action needed: a regression was found after this was merged** (alert 4).",
        "Commit: 1a954628 `Fuse the norm` (`main`). Confirmed side by side, against its parent.",
        "| Case | Metric | Before → after | Change | 95% interval |",
        "| :-- | :-- | --: | --: | --: |",
        "| `decode.time_generate(batch=8)`<br>**regressed** on `H100` "
        "| tokens/s | 1,000 → 920.0 | **−8.0%** | −9.0 … −7.0% |",
        "**Cost:** +$12.00 and +3.0 kWh a month, modelled.",
        "To reproduce:",
        "```sh",
        f"git fetch origin {HEAD}",
        f"perfwatch compare '{HEAD}^' {HEAD} \\",
        r"  --bench '^decode\.time_generate\(batch=8\)$'",
        "```",
        "To see every change, or to accept it:",
        "```sh",
        "perfwatch alerts show 4 --project acme/engine",
        "perfwatch alerts triage 4 --project acme/engine --state accepted --note 'why'",
        "```",
    ]


def test_history_alone_is_said_to_be_that():
    text = shown(suspect_count=3)
    assert "one of 3 commits on `main`" in text
    assert "rests on history alone" in text
    assert f"perfwatch compare {BASE} {HEAD}" in text


@pytest.mark.parametrize(
    ("details", "first_line"),
    [
        ({"state": "fixed", "recovered_at": BASE}, f"✅ **No action needed: {FOUND} was fixed at 1405df66**"),
        ({"withdrawn": True}, f"⚪ **No action needed: {FOUND} was withdrawn"),
        ({"bad": False}, f"⚪ **No action needed: {FOUND} was withdrawn"),
        ({"state": "false_alarm"}, f"⚪ **No action needed: {FOUND} was a false alarm**"),
        ({"state": "machine_change"}, f"⚪ **No action needed: {FOUND} came from the machine"),
        ({"kind": "environment"}, f"⚪ **No action needed: {FOUND} came from the machine"),
        ({"state": "accepted", "accepted_by": "al"}, f"☑️ **No action needed: {FOUND} was accepted by `al`**"),
        ({"state": "acknowledged"}, f"⚠️ **Action still needed: {FOUND} is acknowledged"),
    ],
)
def test_follows_what_became_of_the_alert(details, first_line):
    text = shown(note="see the revert", **details)
    assert text.startswith(first_line)
    assert "Note: `see the revert`." in text
    assert ("alerts triage" in text) == ("Action still needed" in first_line)


def test_failures_budgets_and_the_rest_are_told():
    changes = [
        finding(benchmark="a", kind="failure", verdict="failed", reason="out of memory"),
        finding(benchmark="b", kind="budget", limit=950),
        *(finding(benchmark=f"c{index}") for index in range(6)),
    ]
    text = shown(kind="failure", changes=changes)
    assert "a failure was found" in text
    assert "- **Fails:** `a(batch=8)` on `H100`, with `out of memory`" in text
    assert "past its budget of `950.0 tokens/s` on `H100`" in text
    assert "- 3 more cases moved." in text


def test_a_retraction_clears_the_pull_request():
    assert render_retraction(4).startswith(
        f"{alert_marker(4)}\n⚪ **No action needed: this pull request is no"
    )

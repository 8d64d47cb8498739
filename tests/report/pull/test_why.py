"""Profiles in a pull request's comment."""

import pytest

from perfwatch.report.pull.comment import render
from perfwatch.report.pull.markers import sections_in
from perfwatch.report.pull.sections import compose, sections_of
from tests.fixtures.documents import row
from tests.fixtures.pull_reports import URL, part, profiled, report, slower, visible, visible_lines
from tests.report.pull.test_safety import assert_inert


def several(count, name=""):
    return part([slower(0.05 + n / 100, params={"n": str(n)}) for n in range(count)], name)


def test_it_follows_the_table_with_the_cause_and_folds_the_parts():
    lines = visible_lines(render(report(profiled(part([slower(0.125)])))))
    assert "**regressed**" in lines[3]
    assert lines[4:19] == [
        f"**Why** in `kernels.time_gemm` · [Profile]({URL})<br>"
        "**Register spills (90% of the change):** `_linear_kernel spills registers to local memory.`",
        "- Evidence: `_linear_kernel: 0 → 96 spilled words for each thread`",
        "- Try first: `a smaller tile, or more warps.`",
        "- Optimise: `each added GPU would spill too.`",
        "<details><summary>Where the time went</summary>",
        "80.00 → 90.00 ms a call, +12.5% (+12.0 … +13.0%). The parts, in ms:",
        "| Part | Base | Head | Change | Of the change | Count |",
        "| :-- | --: | --: | --: | --: | --: |",
        "| `_linear_kernel` | 60.000 | 69.000 | **+9.000** | 90% | 64 |",
        "| `elementwise<add> (new)` | 0.000 | 0.800 | **+0.800** | 8% | 0 → 128 |",
        "| `_rms_norm_kernel` | 4.000 | 4.000 | +0.000 | 0% | 64 |",
        "| `other parts` |  |  | +0.150 | 2% |  |",
        "| `unexplained` |  |  | +0.050 | 1% |  |",
        "| `the whole call` | 80.000 | 90.000 | +10.000 | 100% |  |",
        "</details>",
    ]


def test_weak_evidence_is_called_that_and_still_shows_the_parts():
    comment = render(report(profiled(part([slower()]), findings=[], notes=["No counters."])))
    assert all(said in comment for said in ("No clear cause.", "`unexplained`", "Note: `No counters.`"))
    assert "Try first" not in comment


def test_the_worst_come_first_and_a_repeated_cause_is_folded():
    _, *told = visible(render(report(profiled(several(7))))).split("**Why** in ")
    assert [each.partition(" ")[0] for each in told] == [
        f"`kernels.time_gemm(n={n})`" for n in range(6, 1, -1)
    ]
    assert [each.index("Try first") < each.index("<details>") for each in told] == [True] + [False] * 4
    assert "2 more profiled cases omitted." in told[-1]


@pytest.mark.parametrize(("rows", "changed"), [([slower()], {"unavailable": "no torch"}), ([row()], {})])
def test_one_that_is_unavailable_or_of_a_cleared_case_adds_nothing(rows, changed):
    assert visible(render(report(profiled(part(rows), **changed)))) == visible(render(report(part(rows))))


def test_a_case_that_someone_named_is_shown_even_beside_a_pass():
    comment = render(report(profiled(part([row()]), was_named=True, findings=[], verdict="unchanged")))
    assert ("No action needed" in comment, "No change to explain." in comment) == (True, True)


def test_profiles_give_way_before_any_verdict_or_its_detail():
    parts = [several(50, f"job {index}") for index in range(8)]
    plain, crowded = (
        compose(sections_of(report(each))[0] for each in those) for those in (parts, map(profiled, parts))
    )
    assert_inert(crowded)
    assert "Left out" not in plain
    kept = sections_in(crowded)
    assert 0 < sum("**Why**" in each.markdown for each in kept) < len(parts)
    assert visible(compose(each.without_why() for each in kept)) == visible(plain)
    assert all(each.is_profiled for each in kept)

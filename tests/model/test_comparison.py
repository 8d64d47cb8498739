import pytest
from pydantic import ValidationError

from perfwatch.model.comparison import ComparisonWithRuns
from tests.fixtures.documents import comparison, row, sha


@pytest.mark.parametrize(
    ("rows", "outcome", "strict_outcome"),
    [
        ([], "unjudged", "unjudged"),
        ([row(), row(verdict="improvement")], "passed", "passed"),
        ([row(), row(verdict="regression")], "regressed", "regressed"),
        ([row(), row(verdict="regression", gating=False)], "passed", "passed"),
        ([row(), row(verdict="inconclusive")], "passed", "unjudged"),
        ([row(), row(verdict="failed")], "passed", "unjudged"),
        ([row(verdict="failed", newly_failed=True)], "regressed", "regressed"),
        ([row(verdict="skipped"), row(verdict="new"), row(gating=False)], "unjudged", "unjudged"),
    ],
)
def test_outcome(rows, outcome, strict_outcome):
    judged = comparison(rows).comparison
    assert (judged.outcome(), judged.outcome(strict=True)) == (outcome, strict_outcome)


def test_an_interrupted_comparison_can_regress_but_not_pass():
    assert comparison([row()], interrupted=True).comparison.outcome() == "unjudged"
    assert comparison([row(verdict="regression")], interrupted=True).comparison.outcome() == "regressed"


@pytest.mark.parametrize(
    "changes", [{"project": "other"}, {"side": "base"}, {"comparison": "other"}, {"commit": {"sha": sha(1)}}]
)
def test_its_runs_must_belong_to_it(changes):
    content = comparison().model_dump()
    content["head"] |= changes
    with pytest.raises(ValidationError, match="must match the comparison"):
        ComparisonWithRuns.model_validate(content)

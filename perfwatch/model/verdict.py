"""What can be said of one metric of one case."""

from enum import StrEnum


class Verdict(StrEnum):
    """Listed in the order that reports show them: what needs attention comes first."""

    REGRESSION = "regression"
    FAILED = "failed"
    IMPROVEMENT = "improvement"
    CHANGED = "changed"  # a real change in a metric that has no better direction
    INCONCLUSIVE = "inconclusive"
    NEW = "new"
    GONE = "gone"
    UNCHANGED = "unchanged"
    UNAVAILABLE = "unavailable"
    SKIPPED = "skipped"

    @property
    def is_change(self) -> bool:
        return self in (Verdict.REGRESSION, Verdict.IMPROVEMENT, Verdict.CHANGED)

    @property
    def is_judged(self) -> bool:
        return self.is_change or self is Verdict.UNCHANGED

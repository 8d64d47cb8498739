"""Pure functions on arrays."""

from perfwatch.analysis.history.changes import Change, find_changes
from perfwatch.analysis.history.drift import Drift, find_drifts
from perfwatch.analysis.verdicts import Judgement, Limits, compare

__all__ = ["Change", "Drift", "Judgement", "Limits", "compare", "find_changes", "find_drifts"]

"""Pure functions on arrays."""

from perfwatch.analysis.verdicts import Judgement, Limits, compare

__all__ = ["Judgement", "Limits", "compare"]

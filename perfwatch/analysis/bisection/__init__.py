"""Finds the commit behind a change, one comparison at a time. docs/method.md explains the method.

Nothing is kept between calls: each replays the search over the readings, up to the first that is missing.
"""

from collections.abc import Sequence
from contextlib import suppress

from perfwatch.analysis.bisection.inquiry import Inquiry
from perfwatch.analysis.bisection.ledger import Ledger, UnmeasuredError
from perfwatch.model.bisection import Conclusion, Decision, Probe, Reading, Search

__all__ = ["MOST_PROBES", "conclusion_so_far", "decisions", "next_step"]

MOST_PROBES = 100


def next_step(search: Search, readings: Sequence[Reading], stopped: str | None = None) -> Probe | Conclusion:
    """Given why it was `stopped`, it asks for nothing more, and concludes what has been verified."""
    inquiry = Inquiry(search, Ledger(readings))
    try:
        return inquiry.conclude()
    except UnmeasuredError as missing:
        if len(readings) < MOST_PROBES and not stopped:
            return missing.probe
        return inquiry.verified_so_far(stopped or f"the search gave up after {MOST_PROBES} comparisons")


def conclusion_so_far(search: Search, readings: Sequence[Reading], reason: str) -> Conclusion:
    """For a search that is cut short. A range's bounds are then unverified."""
    inquiry = Inquiry(search, Ledger(readings))
    try:
        return inquiry.conclude()
    except UnmeasuredError:
        return inquiry.narrowed_so_far(reason)


def decisions(search: Search, readings: Sequence[Reading]) -> list[Decision | None]:
    """What was made of each reading when it arrived; None for one that the search did not ask for."""
    ledger = Ledger(readings)
    with suppress(UnmeasuredError):
        Inquiry(search, ledger).conclude()
    return ledger.decisions

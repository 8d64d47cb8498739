"""What profiles found, in brief, as terminal text under an alert."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfwatch.model.explanation import CaseExplanation, Explanation
from perfwatch.model.fields import CaseKey, case_key
from perfwatch.report import numbers
from perfwatch.report.explanation import advice, conclusion, timing
from perfwatch.report.text import one_line

MOST_CASES_SHOWN = 5  # of one explanation
MOST_EVIDENCE_SHOWN = 3


def profile_lines(newest_first: Sequence[Explanation]) -> Iterator[Text]:
    """A case is told once for each testbed, as its newest profile has it."""
    told: set[tuple[str, CaseKey]] = set()
    for explanation in newest_first:
        testbed = explanation.testbed.label
        cases = {(testbed, case_key(each.benchmark, each.params)): each for each in explanation.cases}
        untold = sorted((cases[key] for key in cases if key not in told), key=lambda case: not case.findings)
        told.update(key for key, case in cases.items() if not case.unavailable)
        if not untold:
            continue
        commits = f"{explanation.base.sha[:8]}..{explanation.head.sha[:8]}"
        yield Text()
        yield one_line(f"Explanation {explanation.id}, of {commits} on {testbed}", "bold")
        for case in untold[:MOST_CASES_SHOWN]:
            yield from _case_lines(case)
        if len(untold) > MOST_CASES_SHOWN:
            yield one_line(f"And {numbers.counted(len(untold) - MOST_CASES_SHOWN, 'more case')}.", "dim")


def _case_lines(case: CaseExplanation) -> Iterator[Text]:
    yield one_line(": ".join(filter(None, [case.case, timing(case)])))
    yield one_line(f"   {conclusion(case)}")
    for finding in case.findings[:1]:
        yield from (one_line(f"   - {each}", "dim") for each in finding.evidence[:MOST_EVIDENCE_SHOWN])
        yield one_line(f"   {advice(finding)[0]}")

"""What stands beside the table: counts, sensitivity, cost, and what was compared where."""

import statistics
from collections import Counter
from collections.abc import Sequence

from perfwatch.model.alert import Impact
from perfwatch.model.comparison import Comparison
from perfwatch.model.pull import Part
from perfwatch.report import numbers
from perfwatch.report.alerts import describe_impact
from perfwatch.report.differences import describe_package, describe_variation
from perfwatch.report.pull import markdown
from perfwatch.report.pull.cases import Case, Outcome, having

LONGEST_LABEL = 60
MOST_REASONS = 2
MOST_DIFFERENCES = 6  # of each kind
LONGEST_DIFFERENCE = 100


def counts(cases: Sequence[Case]) -> str:
    tally = Counter(case.outcome for case in cases)
    if len(tally) == 1:
        return f"{numbers.counted(len(cases), 'case')} {cases[0].outcome.value}."
    told = ", ".join(f"{tally[outcome]:,} {outcome.value}" for outcome in Outcome if tally[outcome])
    return f"{numbers.counted(len(cases), 'case')}: {told}." if cases else ""


def sensitivity(comparison: Comparison) -> str:
    """The range too, since a quiet case says nothing of a noisy one."""
    sizes = [row.detectable for row in comparison.results if row.gating and row.detectable is not None]
    if not sizes:
        return ""
    least, usual, most = (
        numbers.percent(abs(size), signed=False)
        for size in (min(sizes), statistics.median(sizes), max(sizes))
    )
    if least == most:
        return f"Smallest visible change: {most}."
    return f"Smallest visible change: {least} to {most} (median {usual})."


def left_out(cases: Sequence[Case]) -> str:
    """Why cases were not measured."""
    said = (case.decisive.reason or "" for case in having(cases, Outcome.LEFT_OUT))
    reasons = [reason for reason in dict.fromkeys(map(_without_preamble, said)) if reason]
    shown = [markdown.quoted(reason) for reason in reasons[:MOST_REASONS]]
    return f"Not measured: {markdown.listed(shown, len(reasons))}." if reasons else ""


def _without_preamble(reason: str) -> str:
    return reason.removeprefix(Outcome.LEFT_OUT.value).lstrip(",:; ").removeprefix("since ")


def differences(comparison: Comparison) -> str:
    """Between the sides, beside their commits."""
    kinds = {
        "Varied": list(map(describe_variation, comparison.varied)),
        "Packages that differ": list(map(describe_package, comparison.packages)),
    }
    shown = {
        lead: markdown.listed(
            [markdown.code(each, LONGEST_DIFFERENCE) for each in told[:MOST_DIFFERENCES]], len(told)
        )
        for lead, told in kinds.items()
    }
    return " ".join(f"{lead}: {listed}." for lead, listed in shown.items() if listed)


def monthly_cost(impact: Impact | None) -> str:
    if impact is None:
        return ""
    why = markdown.quoted(impact.reason) if impact.reason else ""
    is_whole = None not in (impact.dollars_per_month, impact.kwh_per_month)
    if figures := describe_impact(impact):
        return f"**Cost:** {figures}." + (f" {'Note' if is_whole else 'Incomplete'}: {why}." if why else "")
    state = "unavailable" if impact.dollars_per_month is None else "no change, modelled"
    return f"**Monthly cost:** {state}{why and f' ({why})'}."


def provenance(head: str, part: Part) -> list[str]:
    links = [markdown.link("Dashboard", part.url), markdown.link("Log", part.log_url)]
    compared = f"Head {markdown.commit(head)}"
    if comparison := part.comparison:
        base = comparison.base
        label = "" if base.sha.startswith(base.label) else f" ({markdown.code(base.label, LONGEST_LABEL)})"
        if comparison.head.sha != head:
            compared += f", as test merge {markdown.commit(comparison.head.sha)},"
        compared += f" against base {markdown.commit(base.sha)}{label}"
        if comparison.results:  # else no machine was used
            compared += f" on {markdown.code(comparison.testbed.label, LONGEST_LABEL)}"
    return list(filter(None, [compared, *links]))

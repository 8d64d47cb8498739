"""A bisection as terminal text."""

from collections.abc import Callable, Iterator

from rich.text import Text

from perfwatch.model.bisection import Bisection, Conclusion, ProbeResult
from perfwatch.model.comparison import Comparison, Row
from perfwatch.model.fields import case_name
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers
from perfwatch.report.alerts import describe_share
from perfwatch.report.terminal.comparison import comparison_lines
from perfwatch.report.text import one_line, plain

SUSPECTS_LISTED = 10
_DECISIONS = {"between": "part of the change", "unknown": "not sure"}

Describe = Callable[[str], str]  # a commit, by its SHA


def probe_line(result: ProbeResult) -> str:
    probe, decision = result.probe, result.decision or "unknown"
    pair = f"{probe.base[:8]} → {probe.head[:8]}"
    line = f"{probe.stage:8} {pair}  {_DECISIONS.get(decision, decision):18}  {_gist(result.rows)}"
    return one_line(line.rstrip()).plain


def bisection_lines(bisection: Bisection, evidence: Comparison | None, describe: Describe) -> Iterator[Text]:
    """`evidence` is the comparison that the conclusion names."""
    conclusion = bisection.conclusion
    if evidence:
        # Its own headline would come between the table and the answer.
        *table, _ = comparison_lines(evidence)
        yield from table
        if table[-1]:
            yield Text()
    if conclusion.culprit:
        yield one_line(f"Culprit: {describe(conclusion.culprit)}", "bold red")
        if conclusion.first_after and conclusion.first_after != conclusion.culprit:
            yield one_line(f"It was merged by {describe(conclusion.first_after)}")
    elif conclusion.kind == "cleared":
        yield plain(f"No culprit: {conclusion.reason}.", "bold green")
    else:
        yield plain(f"Cannot tell: {conclusion.reason}.", "bold yellow")
        yield from _suspect_lines(conclusion.suspects, describe)
    yield from _remainder_lines(conclusion)
    spent = f"{numbers.counted(len(bisection.probes), 'comparison')} in {numbers.duration(bisection.seconds)}"
    yield Text(f"{spent}.", style="dim")


def _gist(rows: list[Row]) -> str:
    """The row that matters most."""
    order = list(Verdict)
    row = min(rows, key=lambda row: (not row.gating, order.index(row.verdict)), default=None)
    if row is None:
        return "nothing could be measured"
    if row.change is not None:
        spread = f"{numbers.interval(row.interval)}, {row.processes} processes a side"
        return f"{row.case}: {row.metric} {numbers.percent(row.change)} ({spread})"
    if row.base is not None and row.head is not None:
        return f"{row.case}: {row.metric} {numbers.number(row.base)} → {numbers.number(row.head)}"
    first_line = (row.reason or row.verdict).partition("\n")[0]
    return f"{row.case}: {first_line.removesuffix(':')}"


def _suspect_lines(suspects: list[str], describe: Describe) -> Iterator[Text]:
    if not suspects:
        return
    yield Text(f"The change lies in {numbers.counted(len(suspects), 'commit')}:")
    half = SUSPECTS_LISTED // 2
    is_cut = len(suspects) > SUSPECTS_LISTED + 1
    for position, sha in enumerate(suspects):
        if not is_cut or not half <= position < len(suspects) - half:
            yield one_line(f"  {describe(sha)}")
        elif position == half:
            yield Text(f"  … {len(suspects) - SUSPECTS_LISTED:,} more", style="dim")


def _remainder_lines(conclusion: Conclusion) -> Iterator[Text]:
    if conclusion.share is not None:
        yield Text(f"{describe_share(conclusion.share)}.", style="yellow")
    names = dict.fromkeys(
        f"{case_name(symptom.benchmark, symptom.params)} ({symptom.metric})"
        for symptom in conclusion.unexplained
    )
    if names:
        yield one_line(f"It does not explain {', '.join(names)}. Bisect again with --bench.", "yellow")

"""Results to take away: a comparison as Markdown or CSV, and history as CSV."""

from collections.abc import Sequence

from perfwatch.model.comparison import Comparison, Row
from perfwatch.model.run import Result, Run
from perfwatch.report import comparison as view
from perfwatch.report import numbers
from perfwatch.report.pull import markdown
from perfwatch.report.pull.facts import differences
from perfwatch.report.spreadsheet import BYTE_ORDER_MARK, csv_text, inert, inert_json

MARKDOWN_ROOM = 60_000  # bytes; a comment on GitHub holds 65,536
HISTORY_HEADER = (
    BYTE_ORDER_MARK
    + "commit,date,branch,testbed,benchmark,params,metric,value,unit,better,gating,status,reason,"
    + "version,method,gpus\n"
)
_COMPARISON_HEADER = (
    "case,metric,unit,verdict,gating,base,head,change,interval_low,interval_high,detectable,reason,"
    "testbed,base_commit,head_commit,interleaved\n"
)
_MARKDOWN_COLUMNS = (
    {"Case": ":--", "Metric": ":--"}
    | dict.fromkeys(("Base", "Head", "Change", "95% interval"), "--:")
    | {"Verdict": ":--"}
)


def as_csv(comparison: Comparison, cases: Sequence[list[Row]], interleaved: bool) -> str:
    """In base units, with changes as shares. What is unavailable is an empty cell."""
    whole = comparison.base.sha, comparison.head.sha, interleaved
    return _COMPARISON_HEADER + csv_text(
        (
            *map(inert, (row.case, row.metric, row.unit or "")),
            *(row.verdict.value, row.gating, row.base, row.head, row.change),
            *(row.interval or (None, None)),
            *(row.detectable, inert(row.reason or ""), inert(comparison.testbed.using(row.gpus).label)),
            *whole,
        )
        for rows in cases
        for row in rows
    )


def history_rows(run: Run) -> str:
    """Those under HISTORY_HEADER, in base units. What the run does not say is an empty cell."""
    moment = run.commit.time or run.started_at
    whole = run.commit.sha, moment and moment.isoformat(), inert(run.commit.branch or "")
    testbeds = {gpus: run.testbed.using(gpus) for gpus in {result.gpus for result in run.results}}
    counts = {gpus: t.count if t.accelerator or t.count > 1 else None for gpus, t in testbeds.items()}
    return csv_text(
        (
            *(*whole, inert(testbeds[result.gpus].label)),
            *(inert(result.benchmark), inert_json(result.params) if result.params else None),
            *(inert(result.metric), result.median if result.trials else None, inert(result.unit or "")),
            *(result.better, _gating(result), result.status, inert(result.reason or "")),
            *(inert(result.version or ""), inert(result.method or ""), counts[result.gpus]),
        )
        for result in run.results
    )


def _gating(result: Result) -> bool | None:
    """Its default is spelled out, or an empty direction would read back as the unit's usual one."""
    return result.better is not None if result.gating is None and result.unit else result.gating


def as_markdown(comparison: Comparison, cases: Sequence[list[Row]], interleaved: bool) -> str:
    how = "interleaved" if interleaved else "**not interleaved**: from separate runs"
    head, base = (markdown.commit(side.sha) for side in (comparison.head, comparison.base))
    facts = f"Head {head} against base {base} on {markdown.code(comparison.testbed.label)}, {how}."
    shown = markdown.within(MARKDOWN_ROOM, (_markdown_rows(view.case_view(rows)) for rows in cases))
    more = f"And {numbers.counted(len(cases) - len(shown), 'more case')}." if cases[len(shown) :] else None
    table = markdown.table(_MARKDOWN_COLUMNS, shown)
    return (
        markdown.blocks(f"**{view.headline_of(comparison)}**", facts, differences(comparison), table, more)
        + "\n"
    )


def _markdown_rows(case: view.CaseView) -> str:
    return "\n".join(
        markdown.table_row(
            [
                "" if number else markdown.code(case.name),
                markdown.code(line.label),
                *(line.cells[:4] or [""] * 4),
                line.word + (f" ({markdown.quoted(line.reason)})" if line.reason else ""),
            ]
        )
        for number, line in enumerate(case.lines)
    )

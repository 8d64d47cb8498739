"""What is said of one part of a report, under the comment's first line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from perfwatch.model.comparison import Comparison
from perfwatch.model.pull import Part, PullReport, Standing
from perfwatch.report import numbers
from perfwatch.report.comparison import assumptions_of
from perfwatch.report.pull import facts, markdown, reproduce, table
from perfwatch.report.pull.cases import Case, Outcome, having
from perfwatch.report.pull.details import explain
from perfwatch.report.pull.markers import marked_as_why
from perfwatch.report.pull.trade_offs import describe_trade_off, is_trade_off
from perfwatch.report.pull.why import describe_profiles

VISIBLE_CASES = 10
FOLDED_CASES = 40
EXPLAINED_CASES = 12
MOST_NAMED = 5
MOST_REMARKS = 3  # of each kind: trade-offs and acceptances
VISIBLE_NOTES = 3
FOLDED_NOTES = 20
TABLE_BYTES = 10_000
NOTES_BYTES = 5_000
_FRAME_BYTES = 1_000  # of the tables' heads and the folds
_CHANGES = (Outcome.REGRESSED, Outcome.ACCEPTED, Outcome.IMPROVED, Outcome.CHANGED)
_QUIET = (
    Outcome.UNCHANGED,
    Outcome.GONE,
    Outcome.SKIPPED,
    Outcome.LEFT_OUT,
    Outcome.UNAVAILABLE,
)


@dataclass(frozen=True)
class Body:
    gist: str = ""  # continues the line that gives the standing
    markdown: str = ""
    detail: str = ""  # folded, and left out when room is short


def body_of(report: PullReport, part: Part, standing: Standing, cases: Sequence[Case], room: int) -> Body:
    """Detail is added only while the whole stays within `room` bytes."""
    if part.comparison is None:
        why = f"{part.stage.capitalize()}" if standing == "pending" else "Reason" * bool(part.reason)
        why += f": {markdown.quoted(part.reason)}" if part.reason else ""
        return Body(markdown=" · ".join(filter(None, [why, *facts.provenance(report.head, part)])))
    measured = _Measured(report, part, part.comparison, standing, cases)
    is_clean = standing in ("passed", "not_measured") and all(case.outcome in _QUIET for case in cases)
    return measured.brief(room) if is_clean else measured.full(room)


@dataclass(frozen=True)
class _Measured:
    report: PullReport
    part: Part
    comparison: Comparison
    standing: Standing
    cases: Sequence[Case]

    def brief(self, room: int) -> Body:
        notes = self.comparison.notes
        caveats = notes and f"Caveat: {markdown.listed([markdown.quoted(notes[0])], len(notes))}"
        line = [*facts.provenance(self.report.head, self.part), facts.left_out(self.cases), caveats or ""]
        line += [facts.differences(self.comparison), self._reason()]
        text = " · ".join(each.removesuffix(".") for each in line if each)
        room -= markdown.size(text) + _FRAME_BYTES
        detail = self._explanation(room)
        return Body(self._counts(), markdown.blocks(text, self._why(room - markdown.size(detail))), detail)

    def full(self, room: int) -> Body:
        changed = [case for case in having(self.cases, *_CHANGES) if not case.decisive.newly_failed]
        visible = markdown.within(TABLE_BYTES, map(self._row, changed[:VISIBLE_CASES]))
        must_act = self.standing == "regressed"
        verdicts = markdown.blocks(
            self._reason(),
            self._failures(),
            markdown.table(table.COLUMNS, visible),
            self._rest(len(visible), len(changed)),
            markdown.bullets([*self._acceptances(), *self._trade_offs(changed), *self._undecided()]),
            facts.monthly_cost(self.part.impact) if changed or must_act else "",
        )
        context = markdown.blocks(
            " ".join(filter(None, [self._counts(), facts.left_out(self.cases)])),
            " · ".join(facts.provenance(self.report.head, self.part)),
            facts.differences(self.comparison),
            markdown.bullets(self._caveats(changed[: len(visible)])),
            self._commands() and f"To reproduce:\n\n{self._commands()}" if must_act else "",
        )
        room -= markdown.size(verdicts + context) + _FRAME_BYTES
        small_folds = markdown.within(
            room, [self._more_notes(), markdown.folded("To reproduce", "" if must_act else self._commands())]
        )
        room -= sum(map(markdown.size, small_folds))
        explanation = self._explanation(room * 2 // 3)
        others = [*changed[len(visible) :], *having(self.cases, Outcome.MOVED)]
        more = self._more_cases(others, room - markdown.size(explanation))
        profiled = self._why(room - markdown.size(explanation + more))
        text = (verdicts, profiled, context) if verdicts else (context, profiled)
        return Body(markdown=markdown.blocks(*text), detail=markdown.blocks(more, explanation, *small_folds))

    def _why(self, room: int) -> str:
        """Not of a case that has been cleared since it was profiled, unless someone named it."""
        newest = {each.key: each for each in self.part.profiles if not each.case.unavailable}
        regressed = having(self.cases, Outcome.REGRESSED, Outcome.ACCEPTED)
        named = [each for each in reversed(newest.values()) if each.was_named]
        worst = [each for case in regressed if (each := newest.get(case.key)) and not each.was_named]
        return marked_as_why(describe_profiles([*named, *worst], room))

    def _counts(self) -> str:
        return f"{facts.counts(self.cases)} {facts.sensitivity(self.comparison)}".strip()

    def _reason(self) -> str:
        said = ["The run was interrupted, so its results are partial."] * self.comparison.interrupted
        return " ".join(
            said + ([f"Reason: {markdown.quoted(self.part.reason)}."] if self.part.reason else [])
        )

    def _row(self, case: Case) -> str:
        rows = table.shown_rows(case, case.priced_rows(self.comparison))
        return table.case_row(markdown.code(case.name), table.status_of(case), rows)

    def _rest(self, shown: int, total: int) -> str:
        if shown == total:
            return ""
        everything = markdown.link("The dashboard has them all", self.part.url)
        return f"These are the worst {shown} of {total:,} changed cases." + (everything and f" {everything}.")

    def _more_cases(self, cases: Sequence[Case], room: int) -> str:
        link = markdown.link("dashboard", self.part.url)
        rows = markdown.within(room - markdown.size(link), map(self._row, cases[:FOLDED_CASES]))
        if not rows:
            return ""
        omitted = len(cases) - len(rows)
        rest = f"{numbers.counted(omitted, 'more case')} omitted{link and f': see the {link}'}."
        summary = f"{numbers.counted(len(rows), 'more case')} that moved"
        if all(case.outcome is Outcome.MOVED for case in cases):
            summary = f"{numbers.counted(len(rows), 'case')} that moved only in metrics that raise no alarm"
        return markdown.folded(
            summary + (f" ({omitted:,} omitted)" if omitted else ""),
            markdown.blocks(markdown.table(table.COLUMNS, rows), rest if omitted else ""),
        )

    def _failures(self) -> str:
        failing = [case for case in self.cases if case.decisive.newly_failed]
        lines = [_failure(case) for case in failing[:MOST_NAMED]]
        if unnamed := len(failing) - len(lines):
            lines.append(f"{numbers.counted(unnamed, 'more newly failing case')}")
        return markdown.bullets(lines)

    def _acceptances(self) -> Iterator[str]:
        used = [case.acceptance for case in self.cases if case.acceptance]
        if self.standing == "waived":
            used = [each for each in self.report.acceptances if each.without_baseline]
            used = [each for each in used if each.head == self.report.head]
        distinct = list(dict.fromkeys((each.by, each.reason) for each in used))
        for by, reason in distinct[:MOST_REMARKS]:
            yield f"**Accepted** by {markdown.code(by, table.LONGEST_LABEL)}: {markdown.quoted(reason)}"
        if unnamed := len(distinct[MOST_REMARKS:]):
            yield numbers.counted(unnamed, "more acceptance")

    def _trade_offs(self, changed: Sequence[Case]) -> Iterator[str]:
        traded = [case for case in changed if is_trade_off(case.rows)]
        for case in traded[:MOST_REMARKS]:
            words = describe_trade_off(case.priced_rows(self.comparison))
            yield f"**Trade-off** in {markdown.code(case.name)}: {words}."
        if unnamed := len(traded[MOST_REMARKS:]):
            yield numbers.counted(unnamed, "more trade-off")

    def _undecided(self) -> Iterator[str]:
        leads = {
            Outcome.INCONCLUSIVE: "Inconclusive, not blocking",
            Outcome.FAILED: "Failing on the base too",
            Outcome.NEWLY_SKIPPED: "Newly skipped",
            Outcome.NEW: "No baseline",
        }
        for outcome, lead in leads.items():
            if cases := having(self.cases, outcome):
                named = [markdown.code(case.name) for case in cases[:MOST_NAMED]]
                reasons = {case.decisive.reason for case in cases}
                shared = reasons.pop() if len(reasons) == 1 else None
                why = f" Reason: {markdown.quoted(shared)}." if shared else ""
                yield f"**{lead}:** {markdown.listed(named, len(cases))}.{why}"

    def _caveats(self, shown: Sequence[Case]) -> list[str]:
        rows = [row for case in shown for row in case.priced_rows(self.comparison)]
        notes = self.comparison.notes
        told = [f"Caveat: {markdown.quoted(note)}" for note in notes[:VISIBLE_NOTES]]
        if notes[VISIBLE_NOTES:]:
            told.append(numbers.counted(len(notes) - VISIBLE_NOTES, "more caveat"))
        visible = self.comparison.model_copy(update={"results": rows})
        assumed = " ".join(assumptions_of(visible, is_setting=False))
        return [*told, assumed] if assumed else told

    def _more_notes(self) -> str:
        notes = self.comparison.notes[VISIBLE_NOTES:]
        shown = markdown.within(NOTES_BYTES, map(markdown.quoted, notes[:FOLDED_NOTES]))
        omitted = f" ({len(notes) - len(shown):,} omitted)" if len(notes) > len(shown) else ""
        return markdown.folded(numbers.counted(len(shown), "more caveat") + omitted, markdown.bullets(shown))

    def _commands(self) -> str:
        worst = having(self.cases, Outcome.FAILING, Outcome.REGRESSED)
        worst = worst or having(self.cases, *_CHANGES, Outcome.INCONCLUSIVE)
        if not worst:
            return ""
        measured, number = self.comparison.head.sha, self.report.number
        # A test merge is on no branch, and pull/N/merge moves on with the base.
        fetch = f"pull/{number}/head" if number and measured == self.report.head else measured
        return reproduce.commands(fetch, self.comparison.base.sha, measured, (case.name for case in worst))

    def _explanation(self, room: int) -> str:
        if not self.report.explained:
            return ""
        cases = having(self.cases, Outcome.FAILING, *_CHANGES, Outcome.INCONCLUSIVE, Outcome.MOVED)
        if not cases:
            return "Nothing moved and nothing is inconclusive, so there is nothing to explain."
        # Some of each, or a long list of changes would leave no inconclusive case explained.
        undecided = having(cases, Outcome.INCONCLUSIVE)
        decided = [case for case in cases if case.outcome is not Outcome.INCONCLUSIVE]
        chosen = decided[: EXPLAINED_CASES - len(undecided[: EXPLAINED_CASES // 3])] + undecided
        told = markdown.within(
            room, (explain(case, case.priced_rows(self.comparison)) for case in chosen[:EXPLAINED_CASES])
        )
        if not told:
            return "The explanation does not fit in this comment."
        extent = f"{len(told)} of " if len(told) < len(cases) else ""
        summary = f"Explanation: every metric of {extent}{numbers.counted(len(cases), 'case')}"
        # Open, since someone asked for it.
        return markdown.folded(summary, markdown.blocks(*told)).replace("<details>", "<details open>", 1)


def _failure(case: Case) -> str:
    lead = f"Newly fails, {table.status_of(case)}:" if case.acceptance else "**Newly fails:**"
    reason = case.decisive.reason
    return f"{lead} {markdown.code(case.name)}" + (f", with {markdown.quoted(reason)}" if reason else "")

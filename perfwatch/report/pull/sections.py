"""A comment as sections, so that matrix jobs with no server can each replace their own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from perfwatch.model.pull import Part, PullReport, Standing
from perfwatch.report import numbers
from perfwatch.report.pull import headline, markdown
from perfwatch.report.pull.body import body_of
from perfwatch.report.pull.cases import Outcome, cases_of, having
from perfwatch.report.pull.markers import Section, written

MARKER = "<!-- perfwatch:comment -->"
MOST_BYTES = 60_000  # GitHub refuses more than 65,536 characters
MOST_NOTICES = 5
LONGEST_NOTICE = 400
_BODIES_BYTES = 50_000  # leaves room for the first line, the notices and the next steps
_LEAST_BODY_BYTES = 15_000  # among many parts few have much to say, and `compose` cuts if they do


def sections_of(report: PullReport, order: tuple[int, int] = (0, 0)) -> list[Section]:
    sections = [_section(report, part, order) for part in report.parts]
    # With the section that is the last to be left out.
    latest = list(dict.fromkeys(report.notices))[-MOST_NOTICES:]
    min(sections, key=_urgency).notices = [markdown.one_line(notice, LONGEST_NOTICE) for notice in latest]
    return sections


def _section(report: PullReport, part: Part, order: tuple[int, int]) -> Section:
    cases = cases_of(part.comparison.results, report.acceptances) if part.comparison else []
    standing = report.standing_of(part)
    room = max(_BODIES_BYTES // len(report.parts), _LEAST_BODY_BYTES)
    body = body_of(report, part, standing, cases, room)
    tally = Counter(case.outcome for case in cases)
    failing = having(cases, Outcome.FAILING)[: headline.MOST_NAMES]
    return Section(
        name=part.name,
        head=report.head,
        order=order,
        standing=standing,
        takes_commands=report.takes_commands,
        is_profiled=bool(part.profiles),
        regressed=tally[Outcome.REGRESSED],
        failing=tally[Outcome.FAILING],
        accepted=tally[Outcome.ACCEPTED],
        improved=tally[Outcome.IMPROVED],
        inconclusive=tally[Outcome.INCONCLUSIVE],
        failing_names=[markdown.one_line(case.name) for case in failing],
        gist=body.gist,
        markdown=body.markdown,
        detail=body.detail,
    )


def compose(sections: Iterable[Section]) -> str:
    """Within MOST_BYTES. Profiles go, then detail, then whole bodies, from the least pressing section up."""
    kept = sorted(sections, key=lambda section: (section.name, section.order))
    sizes = [markdown.size(_shown(section, len(kept))) + 2 for section in kept]
    least_pressing_first = sorted(range(len(kept)), key=lambda index: _urgency(kept[index]), reverse=True)
    for shorten in (Section.without_why, Section.without_detail, Section.without_body):
        for index in least_pressing_first:
            if sum(sizes) <= MOST_BYTES and markdown.size(comment := _comment(kept)) <= MOST_BYTES:
                return comment
            kept[index] = shorten(kept[index])
            sizes[index] = markdown.size(_shown(kept[index], len(kept))) + 2
    # Only past GitHub's 256 matrix jobs can the markers alone be too many.
    remembered = sorted(kept, key=_urgency)
    while markdown.size(comment := _comment(kept, remembered)) > MOST_BYTES:
        remembered = remembered[: len(remembered) * 9 // 10]
    return comment


def _urgency(section: Section) -> tuple[int, str]:
    return get_args(Standing).index(section.standing), section.name


def _comment(sections: Sequence[Section], remembered: Sequence[Section] | None = None) -> str:
    notices = list(dict.fromkeys(notice for section in sections for notice in section.notices))
    shown = sections if remembered is None else sorted(remembered, key=lambda each: (each.name, each.order))
    return markdown.blocks(
        f"{MARKER}\n{headline.first_line(sections)}",
        *(f"> {markdown.code(notice, LONGEST_NOTICE)}" for notice in notices[-MOST_NOTICES:]),
        *(_shown(section, len(sections)) for section in shown),
        _cuts(sections),
        headline.next_steps(sections),
    )


def _shown(section: Section, among: int) -> str:
    is_headed = among > 1 and section.markdown
    return markdown.blocks(headline.heading(section) if is_headed else "", written(section))


def _cuts(sections: Sequence[Section]) -> str:
    trimmed = sum(section.lost_detail for section in sections)
    dropped = sum(not section.markdown for section in sections)
    told = [f"the folded detail of {numbers.counted(trimmed, 'run')}"] * bool(trimmed)
    told += [f"the results of {numbers.counted(dropped, 'run')}"] * bool(dropped)
    if not told:
        return ""
    return f"Left out, for lack of room or after an edit: {' and '.join(told)}. The first line counts all."

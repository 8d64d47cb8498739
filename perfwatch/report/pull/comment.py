"""The one comment that a pull request has, which is also its check's and its job's summary."""

from perfwatch.model.pull import PullReport
from perfwatch.report.pull.headline import title_of
from perfwatch.report.pull.markdown import one_line
from perfwatch.report.pull.sections import compose, sections_of

LONGEST_TITLE = 140  # of a commit status's description


def render(report: PullReport) -> str:
    return compose(sections_of(report))


def title(report: PullReport) -> str:
    return one_line(title_of(sections_of(report)), LONGEST_TITLE)

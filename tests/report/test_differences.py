"""Every report says how the sides differed, and what users wrote stays text."""

import re

import pytest

from perfwatch.report.differences import flags_of
from perfwatch.report.exports import as_markdown
from perfwatch.report.pull.comment import render
from perfwatch.report.terminal.comparison import comparison_lines
from tests.fixtures.documents import comparison, row
from tests.fixtures.pull_reports import part, report, slower, visible

ODD = "<b>@all</b>; $(reboot)\x1b[2J\nPassed"
DIFFERENCES = {
    "varied": [{"kind": "env", "name": "BACKEND", "head": ODD}, {"kind": "args", "base": "--eager"}],
    "packages": [{"name": "torch", "base": "2.11.0", "head": "2.13.0"}]
    + [{"name": f"library-{number}", "head": "1"} for number in range(20)],
}


def test_the_terminal_gives_each_a_line():
    lines = [line.plain for line in comparison_lines(comparison(**DIFFERENCES).comparison)]
    assert lines[3:5] == [
        "with  BACKEND: (unset) → <b>@all</b>; $(reboot) [2J Passed",
        "with  arguments: --eager → (none)",
    ]
    assert re.fullmatch(r"with  torch 2.11.0 → 2.13.0, library-0 \(absent\) → 1, .*, and 9 more", lines[5])


@pytest.mark.parametrize("regressed", [False, True])
def test_a_comment_lists_the_packages_whatever_the_verdict(regressed):
    rows = [slower()] if regressed else [row()]
    comment = visible(render(report(part(rows, **DIFFERENCES))))
    assert "Packages that differ: `torch 2.11.0 → 2.13.0`, " in comment
    assert " and 15 more" in comment
    assert "`BACKEND: (unset) → <b>@all</b>; $(reboot) [2J Passed`" in comment
    assert "Packages" not in render(report(part(rows)))


def test_the_flags_that_repeat_it_leave_a_built_interpreter_to_the_settings():
    varied = [{"kind": "python", "base": ".venv/bin/python", "head": "/new env/bin/python"}]
    assert flags_of(comparison(varied=varied).comparison) == " --head-python='/new env/bin/python'"


def test_copied_markdown_does_not_pass_for_a_comparison_of_commits():
    assert "Varied: `BACKEND" in as_markdown(comparison(**DIFFERENCES).comparison, [], interleaved=True)

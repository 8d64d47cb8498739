"""The cases that a command writes can be asked for by name, like those that a suite declares."""

import re
from dataclasses import replace

import pytest

from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.model.comparison import PullRequest
from perfwatch.model.fields import case_key
from perfwatch.report.pull.comment import render
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.comparing import compare_revisions
from perfwatch.tracking.measuring.scoping import scope_of
from tests.fixtures.pull_reports import part, report
from tests.fixtures.wrapped import google_report, verdicts, wrapping

pytestmark = pytest.mark.usefixtures("bare_python", "in_process")


@pytest.fixture
def executions(project, tmp_path):
    """Commits a suite of two commands. Each call tells how often they ran since the last."""
    log = tmp_path / "log"
    suite = wrapping(**{name: f"echo {name} >> {log}; cat {name}.json" for name in ("first", "second")})
    project.commit(
        suite | {"first.json": google_report(copy=10, scan=10), "second.json": google_report(sort=1)}
    )

    def since_last_call():
        names = log.read_text().split() if log.exists() else []
        log.write_text("")
        return names.count("first"), names.count("second")

    return since_last_call


def compared(project, selection, usual=None):
    choices = Choices(project.repository, ProjectConfig(python=project.python, budget=0))
    base, head = project.repository.pair("HEAD~", "HEAD")
    scope = usual and replace(scope_of(base, head, choices, PullRequest(head=head.sha)), usual=usual)
    return compare_revisions(base, head, choices, selection, Settings(), scope=scope)


def test_run_stores_what_is_asked_for_and_skips_what_is_stored(project, executions):
    def stored(*flags):
        runs = project.json("run", "HEAD", *flags)["runs"]
        return [result["benchmark"] for run in runs for result in run["results"]]

    assert (stored("--bench", "copy"), executions()) == (["copy", "b.track_first"], (4, 1))
    assert (stored("--bench", "track_first"), executions()) == (["scan", "b.track_first"], (4, 0))
    assert "no case matches" in project.perfwatch("run", "HEAD", "--bench", "typo", exits=2).stderr
    assert executions() == (0, 1)


def test_a_key_is_sought_until_it_is_found(project, executions):
    project.commit({"first.json": google_report(copy=20, scan=20)})
    measured = compared(project, Selection(keys={case_key("copy", {})}))
    assert (verdicts(measured), executions()) == ({"copy": "regression"}, (8, 0))


def test_a_case_that_may_be_in_a_failing_command_is_no_pass(project, executions):
    project.commit({"first.json": None, "second.json": None})
    measured = compared(project, Selection([re.compile("copy"), re.compile("unheard")]))
    assert verdicts(measured) == {"copy": "failed", "track_second": "failed"}


def test_a_pull_request_measures_and_reports_the_projects_usual_cases(project, executions):
    project.commit({"first.json": google_report(copy=20, scan=20)})
    measured = compared(project, Selection(), usual=Selection([re.compile("scan")]))
    assert (verdicts(measured), executions()) == ({"scan": "regression"}, (8, 2))
    assert "--bench '^scan$'" in render(report(part(measured.comparison.results)))


def test_a_searched_command_that_breaks_raises_an_alert(project, executions):
    for files in ({}, {"first.json": None, "second.json": google_report(copy_big=1)}, {}):
        project.commit(files)
        project.json("run", "HEAD", "--bench", "copy", exits=(0, 1))
    (alert,) = project.json("alerts")
    assert [(each["benchmark"], each["verdict"]) for each in alert["changes"]] == [
        ("b.track_first", "failed")
    ]

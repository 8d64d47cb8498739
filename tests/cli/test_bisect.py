import json

import pytest
from typer.testing import CliRunner

from perfwatch.analysis.bisection.symptoms import is_build_failure
from perfwatch.cli import app, output
from perfwatch.errors import PerfwatchError
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.progress import silent
from perfwatch.measure.repository import Repository
from perfwatch.model.bisection import Probe
from perfwatch.model.series import CaseName
from perfwatch.settings import Settings
from perfwatch.tracking.measuring import bisecting
from perfwatch.tracking.measuring.choices import Choices
from tests.fixtures.project import TRACK_COST
from tests.fixtures.wrapped import google_report, wrapping

BUILT = {"perfwatch.toml": 'build = "test ! -e broken"', "engine.py": "COST = 100"}


@pytest.fixture
def bisect(project, bare_default_python, monkeypatch):
    """In this process, which spares the start of one."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(output, "_interrupt_on_signals", lambda: None)
    return lambda *arguments: CliRunner().invoke(app, ["bisect", *arguments])


def test_steps_over_a_broken_build_and_into_a_merge(project, bisect):
    good = project.commit(BUILT)
    project.commit({"broken": ""})
    mended = project.commit({"broken": None, "benchmarks/b.py": TRACK_COST})
    project.git("checkout", "--quiet", "-b", "side")
    culprit = project.commit({"engine.py": "COST = 120"}, "Make it [red]slow")
    project.git("checkout", "--quiet", "main")
    project.git("merge", "--quiet", "--no-ff", "side", "--message", "Merge")
    project.write({"engine.py": "COST = 1"})

    done = bisect(good, "main", "--budget", "0")

    assert done.exit_code == 0, done.output
    assert f"Culprit: {culprit[:8]} Make it [red]slow" in done.stdout
    assert "It was merged by" in done.stdout
    assert "+20.0%" in done.stdout
    assert "skipped" in done.stderr
    assert f"{mended[:8]}  same" in done.stderr
    assert project.git("status", "--porcelain") == " M engine.py"


def test_finds_the_commit_behind_a_case_that_a_wrapped_command_writes(project, bisect):
    good = project.commit(wrapping(tool="cat times.json") | {"times.json": google_report(copy=10, scan=10)})
    culprit = project.commit({"times.json": google_report(copy=12, scan=10)}, "Copy twice")
    project.commit({})

    done = bisect(good, "main", "--budget", "0", "--bench", "copy")

    assert done.exit_code == 0, done.output
    assert f"Culprit: {culprit[:8]} Copy twice" in done.stdout
    assert "+20.0%" in done.stdout


def test_ctrl_c_gives_the_range_so_far(project, bisect, monkeypatch):
    good = project.commit({"engine.py": "COST = 100", "benchmarks/b.py": TRACK_COST})
    suspects = [project.commit({"engine.py": "COST = 120"}) for _ in range(2)]
    measure = bisecting.measure_probe

    def until_the_search(probe, *arguments):
        if probe.stage == "search":
            raise KeyboardInterrupt
        return measure(probe, *arguments)

    monkeypatch.setattr(bisecting, "measure_probe", until_the_search)
    done = bisect(good, "main", "--budget", "0", "--json")

    answer = json.loads(done.stdout)
    assert done.exit_code == 130
    assert answer["culprit"] is None
    assert answer["conclusion"]["suspects"] == suspects
    assert [probe["decision"] for probe in answer["probes"]] == ["different"]


def test_revisions_that_cannot_be_bisected(project, bisect):
    first = project.commit({})
    project.commit({}, "On main")
    project.git("checkout", "--quiet", "-b", "side", first)
    project.commit({}, "On the side")
    for good, bad, says in [("main", first, "older"), ("main", "main", "same"), ("main", "side", first[:8])]:
        done = bisect(good, bad, "--json")
        assert done.exit_code == 2
        assert says in done.stderr
        assert json.loads(done.stdout)["culprit"] is None

    clone = project.root.with_name("shallow")
    project.git("clone", "--quiet", "--depth=1", "--no-single-branch", project.root.as_uri(), str(clone))
    with pytest.raises(PerfwatchError, match="shallow"):
        bisecting.search_between(*Repository(clone).pair("origin/main", "origin/side"))


@pytest.mark.usefixtures("bare_default_python")
def test_a_pinned_suite_needs_no_build_and_names_what_a_broken_side_fails(project):
    sound = project.commit(BUILT | {"benchmarks/old.py": TRACK_COST})
    failing = project.commit({"engine.py": ""})
    suite = {"benchmarks/old.py": None, "benchmarks/b.py": f"{TRACK_COST}def track_other(): return 1"}
    unbuilt = project.commit({"broken": ""})
    pinned = project.repository.revision(project.commit(suite))

    def measure(base, head):
        cases = [CaseName(benchmark="b.track_cost")]
        probe = Probe(stage="search", base=base, head=head, cases=cases, processes=4)
        choices = Choices(project.repository, ProjectConfig())
        return bisecting.measure_probe(probe, pinned, choices, Selection(), Settings(), silent)

    measured = measure(sound, unbuilt)
    (row,) = measured.comparison.results
    assert row.case == "b.track_cost"
    assert row.newly_failed
    assert is_build_failure(row)
    assert (measured.head.suite_revision, measured.head.purpose) == (pinned.sha, "bisection")
    (row,) = measure(unbuilt, failing).comparison.results
    assert row.verdict == "failed"
    assert not row.newly_failed

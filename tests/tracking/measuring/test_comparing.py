"""What a comparison says when the suite itself differs between the sides, and whose limits apply."""

import pytest

from perfwatch.errors import PerfwatchError
from tests.fixtures.project import TRACK_COST, rows

pytestmark = pytest.mark.usefixtures("bare_python")


def verdicts(measured):
    return {name: (row.verdict, row.newly_failed) for name, row in rows(measured).items()}


def test_new_gone_and_skipped_cases(project):
    before = "import engine\ndef track_removed(): return 1\ndef track_dropped(): return engine.dropped()\n"
    after = """
        import engine
        def track_added(): return engine.OLD
        def track_new_feature(): return engine.NEW
        def track_dropped(): return 1
        track_dropped.setup = lambda: engine.dropped()
    """
    project.commit({"engine.py": "OLD = 1\ndef dropped(): return 1", "benchmarks/b.py": before})
    project.commit(
        {"engine.py": "OLD = NEW = 1\ndef dropped(): raise NotImplementedError", "benchmarks/b.py": after}
    )
    measured = project.compare()
    assert {name: row.verdict for name, row in rows(measured).items()} == {
        "track_added": "unchanged",  # the base's code can run it
        "track_new_feature": "new",
        "track_dropped": "skipped",
        "track_removed": "gone",
    }
    assert (measured.comparison.outcome(), measured.comparison.outcome(strict=True)) == ("passed", "unjudged")


def test_a_module_that_the_head_breaks_fails_its_cases_only(project):
    files = {"benchmarks/b.py": TRACK_COST, "benchmarks/other.py": "def track_other(): return 1"}
    project.commit(files | {"engine.py": "COST = 1"})
    project.commit({"engine.py": "COST = ("})
    measured = project.compare()
    assert verdicts(measured) == {"track_cost": ("failed", True), "track_other": ("unchanged", False)}
    assert "SyntaxError" in rows(measured)["track_cost"].reason
    assert project.compare("HEAD").comparison.outcome() == "passed"  # broken on both sides
    assert rows(project.compare("HEAD", "HEAD~"))["track_cost"].verdict == "new"


def test_a_benchmark_that_the_head_breaks_is_newly_failed_though_it_fails_on_both_sides(project):
    project.commit({"engine.py": "COST = 1", "benchmarks/b.py": TRACK_COST})
    project.commit({"benchmarks/b.py": TRACK_COST.replace("COST", "TYPO")})
    assert verdicts(project.compare()) == {"track_cost": ("failed", True)}


def test_a_suite_that_only_one_side_has(project):
    project.commit({"engine.py": "COST = 1"})
    with pytest.raises(PerfwatchError, match="perfwatch init"):
        project.compare("HEAD")
    project.commit({"engine.py": "COST = 2", "suites/b.py": TRACK_COST})
    assert rows(project.compare())["track_cost"].verdict == "regression"
    assert rows(project.compare("HEAD", "HEAD~"))["track_cost"].verdict == "gone"


def test_limits_for_each_case(project):
    suite = """
        from engine import COST
        from perfwatch import bench
        def track_default(): return COST
        def track_listed(): return COST
        @bench.case(threshold=0.1, tolerance=0.1)
        def track_declared(): return COST
    """
    settings = '[[cases]]\nmatch = "listed"\nthreshold = "8%"'
    project.commit({"engine.py": "COST = 100", "benchmarks/b.py": suite, "perfwatch.toml": settings})
    project.commit({"engine.py": "COST = 105"})
    assert {name: (row.verdict, row.threshold) for name, row in rows(project.compare()).items()} == {
        "track_default": ("regression", 0.01),
        "track_listed": ("inconclusive", 0.08),
        "track_declared": ("unchanged", 0.1),
    }
    assert {row.verdict for row in rows(project.compare(threshold="2%")).values()} == {"regression"}


@pytest.mark.parametrize(
    "loosened",
    [
        {"perfwatch.toml": 'threshold = "90%"'},
        {"benchmarks/b.py": f"from perfwatch.bench import case\n{TRACK_COST}case(threshold=0.9)(track_cost)"},
    ],
)
def test_a_commit_cannot_loosen_its_own_test(project, loosened):
    project.commit({"engine.py": "COST = 100", "benchmarks/b.py": TRACK_COST})
    project.commit({"engine.py": "COST = 150"} | loosened)
    project.write({"stray.log": ""})
    comparison = project.compare("HEAD~", None).comparison
    assert comparison.outcome() == "regressed"
    assert any("the base" in note for note in comparison.notes)


@pytest.mark.parametrize("ending", ["import os; os._exit(3)", "raise KeyboardInterrupt"])
def test_a_module_that_does_not_survive_its_import_hides_no_regression(project, ending):
    files = {"benchmarks/a.py": ending, "benchmarks/b.py": TRACK_COST}
    project.commit(
        files | {"benchmarks/__init__.py": "def track_in_package(): return 1", "engine.py": "COST = 1"}
    )
    project.commit({"engine.py": "COST = 2"})
    assert verdicts(project.compare()) == {
        "a": ("failed", False),
        "track_cost": ("regression", False),
        "track_in_package": ("unchanged", False),
    }


def test_parameters_that_print_differently_in_each_process(project):
    suite = """
        import functools
        import engine
        def track_cost(value): return engine.COST
        track_cost.params = [[functools.partial(lambda: 0), set("abcdef"), "word " * 1000]]
    """
    project.commit({"engine.py": "COST = 1", "benchmarks/b.py": suite})
    assert [row.verdict for row in project.compare("HEAD").comparison.results] == ["unchanged"] * 3

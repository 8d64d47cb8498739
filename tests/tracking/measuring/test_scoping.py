"""Which cases a pull request's paths and labels select."""

import pytest

from perfwatch.errors import PerfwatchError
from perfwatch.measure.cases import Case, Selection
from perfwatch.measure.config import ProjectConfig, config_of_folder
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.trials.records import CaseRecord, SideRecord
from perfwatch.model.comparison import PullRequest
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.comparing import compare_revisions
from perfwatch.tracking.measuring.scoping import NOTHING_SELECTED, scope_of

SETTINGS = """
gpu_hour_price = 2
[pull-requests]
tags = "quick"
[pull-requests.paths]
"docs/**" = []
"*.md" = []
"*.toml" = []
"kernels/" = ["gemm", "typo"]
[pull-requests.labels]
"Perf: Decode" = "decode"
everything = "*"
"""
TAGGED = """
import engine
from perfwatch.bench import case
@case(tags=[{!r}])
def track_cost(): return engine.COST
"""
NAMES = ("quick", "decode", "gemm")
FILES = {"perfwatch.toml": SETTINGS, "engine.py": "COST = 1\n", "kernels/gemm.cu": "// tiles\n"}
FILES |= {f"benchmarks/{name}.py": TAGGED.format(name) for name in NAMES}


def scoped(project, changes, labels=(), time_limit=None, files=FILES):
    project.commit(files)
    pull = PullRequest(number=7, head=project.commit(changes), labels=labels)
    flags = ProjectConfig(python=project.python)
    choices = Choices(project.repository, flags, is_users_checkout=False)
    sides = project.repository.pair("HEAD~", "HEAD")
    return sides, choices, scope_of(*sides, choices, pull, time_limit)


def compared(project, *arguments, selection=None, **named):
    sides, choices, scope = scoped(project, *arguments, **named)
    return compare_revisions(*sides, choices, selection or Selection(), Settings(), scope=scope)


@pytest.mark.parametrize(
    ("changes", "labels", "expected"),
    [
        ({"docs/a.txt": "", "benchmarks/README.md": "", "pyproject.toml": ""}, [], []),
        ({"engine.py": ""}, [], ["quick"]),
        ({}, [], ["quick"]),
        ({"kernels/gemm.cu": "", "engine.py": ""}, ["PERF: decode"], ["decode", "gemm", "quick"]),
        ({"kernels/gemm.cu": None, "docs/gemm.cu": "// tiles\n"}, [], ["gemm"]),
        ({"kernels/gemm.cu": ""}, ["everything", "bug"], ["gemm", "quick", "decode"]),
        ({"benchmarks/decode.py": "# untagged"}, [], ["decode", "quick"]),
        ({"benchmarks/shapes.py": ""}, [], list(NAMES)),
        ({"benchmarks/shapes.csv": ""}, [], list(NAMES)),
        ({"perfwatch.toml": '[pull_requests.paths]\n"**" = []\n'}, [], list(NAMES)),
    ],
)
def test_paths_and_labels_select_cases_and_the_most_relevant_come_first(project, changes, labels, expected):
    *_, scope = scoped(project, changes, labels)
    cases = [Case(benchmark=name, module=f"benchmarks.{name}", tags=[name]) for name in NAMES]
    records = [CaseRecord(case, {"head": SideRecord()}) for case in cases]
    scope.apply(records, cases)
    kept = sorted((record for record in records if not record.is_left_out), key=lambda record: record.rank)
    assert [record.case.benchmark for record in kept] == expected
    assert scope.is_empty == (not expected)


@pytest.mark.usefixtures("bare_python")
def test_what_tags_or_time_left_out_has_a_row_that_says_why_and_no_result(project):
    measured = compared(project, {"kernels/gemm.cu": "", "engine.py": "COST = 2\n"}, ["Bug"], time_limit=1e-3)
    comparison = measured.comparison
    assert {row.benchmark: row.reason if row.is_left_out else row.verdict for row in comparison.results} == {
        "gemm.track_cost": "regression",
        "quick.track_cost": "not measured: the time limit was reached",
        "decode.track_cost": "not measured: no changed path or label selects it",
    }
    assert [each.benchmark for each in measured.base.results + measured.head.results] == [
        "gemm.track_cost"
    ] * 2
    assert comparison.notes == ["[pull_requests] names the tag 'typo', which no case has."]
    assert comparison.pull_request.labels == ["bug"]
    assert comparison.pull_request.mapped_labels == ["everything", "perf: decode"]


@pytest.mark.usefixtures("bare_python")
def test_a_pull_request_can_neither_drop_a_tag_to_hide_nor_set_its_price(project):
    changes = {"benchmarks/gemm.py": TAGGED.format("other"), "perfwatch.toml": "gpu_hour_price = 0.01\n"}
    comparison = compared(project, changes, selection=Selection(tags=["gemm"])).comparison
    assert [(row.benchmark, row.verdict) for row in comparison.results] == [("gemm.track_cost", "unchanged")]
    assert comparison.gpu_hour_price == 2


def test_with_nothing_selected_nothing_is_built_and_no_card_is_looked_for(project, monkeypatch):
    monkeypatch.delattr(Machine, "detect")
    files = FILES | {"perfwatch.toml": f'build = "false"\n{SETTINGS}'}
    comparison = compared(project, {"docs/a.txt": ""}, files=files).comparison
    assert (comparison.results, comparison.notes) == ([], [NOTHING_SELECTED])
    assert not Settings().cache_dir.exists()


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('paths."!docs" = []', 'with no "!" before it'),
        ("time_limit = 0", "time_limit: Input should be greater than 0"),
        ('time-limit = "soon"', 'like "90s"'),
        ("tag = []", "pull_requests.tag: no such field"),
    ],
)
def test_wrong_settings_are_named(project, line, problem):
    project.write({"perfwatch.toml": f"[pull_requests]\n{line}\n"})
    with pytest.raises(PerfwatchError, match=problem):
        config_of_folder(project.root)

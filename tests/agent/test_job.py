"""Fetching and measuring one job, in this process."""

import os
import re
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from perfwatch.agent import sources
from perfwatch.agent.attempt import Station, _on_another_card
from perfwatch.agent.building import BUILD_ONLY, build
from perfwatch.agent.devices import Rack
from perfwatch.agent.inspection import Inspector
from perfwatch.agent.job import perform
from perfwatch.agent.lease import Lease
from perfwatch.agent.order import HARVEST, Order, ended, read_harvest
from perfwatch.errors import PerfwatchError
from perfwatch.measure.hardware.locks import DeviceLock
from perfwatch.model.comparison import PullRequest
from perfwatch.model.job import Assignment, Control, Harvest, Work
from perfwatch.model.run import Commit
from perfwatch.model.series import CaseName
from perfwatch.settings import Settings
from perfwatch.tracking.clone import Clone, credential_settings
from tests.fixtures.builds import write_wheel
from tests.fixtures.documents import run
from tests.fixtures.explanations import explanation, with_traces
from tests.fixtures.project import TRACK_COST, Project

SUITE = {"engine.py": "COST = 1\n", "benchmarks/cost.py": TRACK_COST}


def fetched(project, head, base=None, control=None, **asked):
    work = Work(purpose="pull_request" if base else "history", head=Commit(sha=head), base=base, **asked)
    fixed = {"job": 1, "project": "acme", "devices": [], "bench": [], "tags": [], "threshold": 0.01}
    assignment = Assignment(
        **fixed,
        repository=str(project.root),
        work=work,
        control=control,
        heartbeat_seconds=1,
        limit_seconds=60,
    )
    clone = Clone(project.root.with_name("clone"), assignment.repository, None)
    builds = project.root.with_name("builds")
    return Order(assignment=sources.prepare(clone, assignment), repository=clone.folder, builds=builds)


@pytest.mark.usefixtures("bare_python")
def test_a_pull_request_cannot_loosen_its_limits_through_a_link(project, tmp_path):
    base = project.commit(SUITE)
    (project.root / "perfwatch.toml").symlink_to("loose.toml")
    head = project.commit({"engine.py": "COST = 1.5\n", "loose.toml": "threshold = 0.9\n"})
    (row,) = perform(fetched(project, head, base), tmp_path).comparison.comparison.results
    assert (row.verdict, row.threshold) == ("regression", 0.01)


@pytest.mark.usefixtures("bare_python")
def test_paths_select_a_pull_requests_cases_unless_someone_names_them(project, tmp_path):
    settings = f'python = "{project.python}"\n[pull_requests]\ntags = []\nlabels.Full = "*"\n'
    other = {"benchmarks/other.py": TRACK_COST, "perfwatch.toml": settings}
    base, head = project.commit(SUITE | other), project.commit({"README.md": "More"})

    def harvest(*bench):
        order = fetched(project, head, base, pull_request=PullRequest(number=7, head=head), bench=bench)
        order.assignment.bench, order.assignment.devices = ["cost.track"], ["GPU-1"]
        return perform(order, tmp_path)

    unselected = harvest()
    assert (unselected.ending, unselected.comparison.comparison.results) == ("done", [])
    assert unselected.comparison.head.environment == {"gpu": "GPU-1"}
    named = harvest("other").comparison.comparison
    assert [(row.benchmark, row.verdict) for row in named.results] == [("other.track_cost", "unchanged")]
    assert named.pull_request == PullRequest(number=7, head=head, mapped_labels=["full"])
    refused = harvest("(")
    assert (refused.ending, "not a regular expression" in refused.reason) == ("commit_fault", True)


@pytest.mark.usefixtures("bare_python")
def test_the_projects_selection_hides_no_case_from_a_pull_request(project, tmp_path):
    base = project.commit(SUITE | {"benchmarks/edited.py": TRACK_COST, "benchmarks/other.py": TRACK_COST})
    head = project.commit({"NOTES": "", "benchmarks/edited.py": f"{TRACK_COST}# more\n"})
    order = fetched(project, head, base, pull_request=PullRequest(head=head))
    order.assignment.bench = ["^cost"]
    rows = perform(order, tmp_path).comparison.comparison.results
    left_out = {row.benchmark: row.is_left_out for row in rows}
    assert left_out == {"cost.track_cost": False, "edited.track_cost": False, "other.track_cost": True}


@pytest.mark.usefixtures("bare_python")
def test_a_case_that_cannot_be_profiled_ends_its_job_and_blames_no_machine(project, tmp_path):
    base, head = project.commit(SUITE), project.commit({})
    known, unknown = (
        perform(fetched(project, head, base, explain=[CaseName(benchmark=name)]), tmp_path)
        for name in ("cost.track_cost", "cost.time_absent")
    )
    assert (known.ending, known.comparison, unknown.ending) == ("done", None, "commit_fault")
    assert "time_*" in known.explanation.explanation.cases[0].unavailable


def test_a_pull_request_on_a_broken_branch_is_not_the_machines_fault(project, tmp_path):
    base = project.commit(SUITE | {"perfwatch.toml": 'build = "false"\n'})
    assert perform(fetched(project, project.commit({}), base), tmp_path).ending == "commit_fault"


def test_a_submodule_that_is_gone_stops_only_the_commits_that_have_it(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"cost.py": ""})
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library.root), "library"
    )
    with_it = project.commit(SUITE)
    project.git("rm", "--quiet", "library")
    shutil.rmtree(library.root)
    control = Control(commit=with_it, case=CaseName(benchmark="cost.track_cost"))
    assert fetched(project, project.commit({}), control=control).assignment.control is None
    with pytest.raises(sources.MissingCommitError, match="submodule"):
        fetched(project, with_it)


def test_a_profile_that_fell_back_on_the_cpu_does_not_pass_for_the_cards():
    rack = SimpleNamespace(testbed=explanation().testbed)
    on_card, on_cpu = (
        Harvest(ending="done", explanation=with_traces(each))
        for each in (explanation(), explanation(testbed={"cpu": "EPYC"}))
    )
    assert _on_another_card(on_card, rack, ["GPU-1"]) is None
    assert _on_another_card(on_cpu, rack, ["GPU-1"]) == "it was given GPU-1, and profiled on the CPU"


def test_a_run_that_used_a_card_outside_its_lease_is_the_machines_fault():
    measured = run(environment={"gpu": "a", "other_gpus": "b, c"})
    rack, harvest = SimpleNamespace(testbed=measured.testbed), Harvest(ending="done", run=measured)
    assert _on_another_card(harvest, rack, ["a", "b", "c", "d"]) is None
    assert _on_another_card(harvest, rack, ["a", "b"]) == "it was given a, b, and measured on a, b, c"


def test_a_job_is_pinned_if_its_agent_is_though_it_gets_no_other_setting(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PERFWATCH_POLL_SECONDS", "7")
    workspace = SimpleNamespace(repository=tmp_path, builds=tmp_path)
    station = Station(Rack([], tmp_path), None, workspace, Settings(pin_numa=True), [], bool, bool)
    _, variables = station._set_up(fetched(project, project.commit(SUITE)).assignment, tmp_path)
    monkeypatch.setattr(os, "environ", variables)
    assert (Settings().pin_numa, Settings().poll_seconds) == (True, 30)


def test_the_agent_follows_no_link_that_the_job_left(tmp_path):
    (tmp_path / "private").write_text('{"ending": "commit_fault", "reason": "a secret"}')
    (tmp_path / HARVEST).symlink_to("private")
    assert read_harvest(tmp_path) is None
    (tmp_path / "private").replace(tmp_path / HARVEST)
    assert read_harvest(tmp_path).ending == "commit_fault"


def test_git_credentials_go_only_to_their_own_host_and_path(tmp_path):
    credentials = Settings(
        git_credentials="https://a:b%40c@one.example/team, https://d:e@two.example"
    ).git_credentials
    clone = Clone(tmp_path, "/nowhere", credentials)
    urls = ("one.example/team/x.git", "one.example/other/x.git", "two.example/x.git", "three.example/x.git")
    sent = [clone.git("config", "--get-urlmatch", "http", f"https://{url}") for url in urls]
    assert [re.findall(r"Basic (\S+)", each) for each in sent] == [["YTpiQGM="], [], ["ZDpl"], []]
    with pytest.raises(PerfwatchError, match="must look like") as refused:
        credential_settings(Settings(git_credentials="ghp_secret").git_credentials)
    assert "ghp_secret" not in str(refused.value)


@pytest.mark.parametrize("setting", ['build = "true"', 'wheel = "{sha}.whl"', 'wrapper = "run image:{sha}"'])
def test_waiting_for_the_cards_after_a_build_or_a_fetch_is_not_held_against_the_commit(
    project, tmp_path, monkeypatch, setting
):
    assignment = fetched(project, project.commit(SUITE | {"perfwatch.toml": setting})).assignment
    rack, clock = Rack([], tmp_path), SimpleNamespace(now=0)
    other = DeviceLock(tmp_path, rack.ids[0])

    def sleep(_):
        clock.now += 50
        other.release()

    def run_watched(command, folder, _variables, _log, should_stop):
        if BUILD_ONLY in command:
            assert other.take_if_free()
            return
        clock.now += 50  # of the 60 s that the job may take
        if not should_stop():
            (folder / HARVEST).write_text(ended("commit_fault", "it ran to its end").model_dump_json())

    monkeypatch.setattr(
        "perfwatch.agent.tenure.time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep)
    )
    monkeypatch.setattr("perfwatch.agent.attempt.run_watched", run_watched)
    workspace = SimpleNamespace(
        repository=tmp_path / "clone",
        builds=tmp_path,
        folder=tmp_path,
        job_folder=lambda: nullcontext(tmp_path),
    )
    station = Station(rack, Inspector(rack, None, 1), workspace, Settings(), [], bool, bool)
    with rack.hold_free() as held:
        leased = assignment.model_copy(update={"devices": rack.ids})
        report = station.attempt(leased, Lease("a" * 32, print), held)
    assert (report.reason, report.seconds, clock.now) == ("it ran to its end", 50, 100)


@pytest.mark.parametrize(("committed", "waits"), [(None, True), ("2020-01-01T00:00:00Z", False)])
def test_only_a_new_commits_wheel_is_waited_for(project, tmp_path, monkeypatch, committed, waits):
    if committed:
        monkeypatch.setenv("GIT_COMMITTER_DATE", committed)
    settings = f'wheel = "{tmp_path}/wheels/{{sha}}/*.whl"\nbuild_timeout = 60'
    sha = project.commit(SUITE | {"perfwatch.toml": settings})
    order, said = fetched(project, sha), []

    def publish_once_missed(step):
        said.append(step.doing)
        if step.doing.startswith("Waiting"):
            write_wheel(tmp_path / "wheels" / sha, "0.1", {"engine/__init__.py": "COST = 7"})

    build(order.assignment.work, order.repository, order.builds, publish_once_missed)
    assert any("has no wheel" in line for line in said) == waits
    assert any(order.builds.glob("checkouts/*/complete")) == waits

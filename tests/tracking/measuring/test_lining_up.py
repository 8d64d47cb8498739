"""Many commits in one session, and sessions that share their fork servers."""

import itertools
from contextlib import closing

import psutil
import pytest

from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.workers.processes import ForkServer
from perfwatch.measure.workers.reuse import Reuse
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.lining_up import UnmeasuredError, measure_lined_up
from tests.fixtures.project import TRACK_COST, is_running
from tests.fixtures.recordings import ReplayedCard

pytestmark = pytest.mark.usefixtures("bare_python", "few_rounds")


def commit_costs(project, suite, costs):
    shas = [project.commit({"benchmarks/b.py": suite, "engine.py": f"COST = {cost}"}) for cost in costs]
    return [project.repository.revision(sha) for sha in shas]


def measure(project, revisions, machine=None, processes=1):
    # With something to preload, one fork server serves all, as with torch.
    choices = Choices(project.repository, ProjectConfig(python=project.python, preload=["json"]))
    return measure_lined_up(revisions, choices, Selection(), Settings(), machine or Machine(None), processes)


def test_each_commit_gets_the_trials_of_its_own_code(project):
    revisions = commit_costs(project, TRACK_COST, range(1, 7))
    runs = measure(project, revisions, processes=2)
    assert [run.commit.sha for run in runs] == [revision.sha for revision in revisions]
    assert [run.results[0].trials for run in runs] == [[[cost], [cost]] for cost in range(1, 7)]
    assert all(run.enters_history and run.commit.branch == "main" for run in runs)


def test_on_a_card_all_commits_take_turns_and_the_scout_is_none_of_them(project, tmp_path, monkeypatch):
    suite = f"""
        import time
        import engine
        from perfwatch import bench

        @bench.end_to_end(energy=False)
        def time_work():
            with open("{tmp_path}/log", "a") as file:
                print(engine.COST, file=file)
            time.sleep(0.004)
        time_work.warmup_time = 0
    """
    measure(project, commit_costs(project, suite, range(9)), ReplayedCard(monkeypatch).machine())
    turns = [cost for cost, _ in itertools.groupby((tmp_path / "log").read_text().split())]
    assert len(set(turns[-9:])) >= 8  # a round may start with the commit that ended the one before
    assert len(set(turns[-18:])) == 9


def test_one_commits_failure_is_stored_for_none(project):
    with pytest.raises(UnmeasuredError, match="ZeroDivisionError"):
        measure(project, commit_costs(project, TRACK_COST, [1, "1 / 0", 3]))


def test_sessions_share_a_fork_server_until_an_interrupt_cuts_a_request_short(project, tmp_path, monkeypatch):
    suite = "import os\ndef track_server(): return os.getppid()"
    revisions = commit_costs(project, suite, [1])
    with closing(Reuse(tmp_path)) as reuse:
        machine = Machine(None, reuse=reuse)
        (server,) = {int(measure(project, revisions, machine)[0].results[0].median) for _ in range(2)}
        assert not psutil.Process(server).children()

        def interrupt(_):
            raise KeyboardInterrupt

        monkeypatch.setattr(ForkServer, "_reply", interrupt)
        with pytest.raises(KeyboardInterrupt):
            measure(project, revisions, machine)
        assert not is_running(server)

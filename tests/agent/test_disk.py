from types import SimpleNamespace

import pytest

from perfwatch.agent import disk
from perfwatch.agent.disk import DiskWatch
from perfwatch.agent.order import ended
from perfwatch.agent.workspace import Workspace
from perfwatch.model.job import Harvest, Report
from tests.fixtures.documents import comparison, result, run

NO_SPACE = "OSError: [Errno 28] No space left on device"


def measured(**reasons):
    """A case for each, which failed if it has one."""
    failed = {"status": "failed", "trials": []}
    return run(
        results=[result(benchmark=n, reason=why, **failed if why else {}) for n, why in reasons.items()]
    )


@pytest.fixture
def judge(tmp_path, monkeypatch):
    def judged(harvest, log="", free=2**30):
        watch = DiskWatch(Workspace(tmp_path, 1))
        for now in (free, 2**30):
            monkeypatch.setattr(disk.shutil, "disk_usage", lambda _, now=now: SimpleNamespace(free=now))
            watch.look()
        return watch.judge(harvest, log)

    return judged


def test_a_failure_beside_a_full_disk_is_not_the_commits(judge):
    broken = ended("commit_fault", "the build exited with 1")
    assert judge(broken) == broken
    assert judge(broken, free=0).ending == judge(broken, log=NO_SPACE).ending == "machine_fault"
    assert judge(Harvest(ending="done", run=measured(a=NO_SPACE))).ending == "machine_fault"


def test_what_a_run_measured_is_kept(judge):
    harvest = Harvest(ending="done", run=measured(a=None, b=NO_SPACE, c="it crashed"))
    assert [each.status for each in judge(harvest).run.results] == ["ok", "unavailable", "failed"]
    assert [each.status for each in judge(harvest, free=0).run.results] == [
        "ok",
        "unavailable",
        "unavailable",
    ]


@pytest.mark.parametrize(
    ("base", "head", "free", "ending"),
    [
        (None, None, 0, "done"),
        (None, "it crashed", 2**30, "done"),
        (None, "it crashed", 0, "machine_fault"),
        (None, NO_SPACE, 2**30, "machine_fault"),
        (NO_SPACE, None, 2**30, "machine_fault"),
        (NO_SPACE, NO_SPACE, 2**30, "done"),
    ],
)
def test_a_comparison_that_a_full_disk_may_have_tilted_is_made_again(judge, base, head, free, ending):
    compared = comparison()
    compared.base.results, compared.head.results = (measured(a=None, b=why).results for why in (base, head))
    assert judge(Harvest(ending="done", comparison=compared), free=free).ending == ending


def test_a_report_is_kept_in_memory_until_the_disk_takes_it(tmp_path):
    workspace, report = Workspace(tmp_path, 1), Report(ending="done", run=run(), lease="a" * 32, seconds=1)
    (tmp_path / "report.partial").symlink_to("/dev/full")
    workspace.spool(report)
    assert (workspace.spooled(), workspace.make_safe()) == (report, False)
    (tmp_path / "report.partial").unlink()
    assert workspace.make_safe()
    assert Workspace(tmp_path, 1).spooled() == report
    (tmp_path / "report.json").write_text("{")
    assert workspace.spooled() is None

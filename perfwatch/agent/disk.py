"""A full disk breaks builds and cases as a bad commit does, and must not be taken for one."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from perfwatch.agent.order import ended
from perfwatch.agent.workspace import Workspace
from perfwatch.measure.builds.cache import trim
from perfwatch.model.fields import case_key
from perfwatch.model.job import Harvest
from perfwatch.model.run import LARGEST_DOCUMENT, Run

LEAST_FREE = 2 * LARGEST_DOCUMENT  # to begin a job, which reserves half of it for its result
AS_GOOD_AS_FULL = 2**20
FULL = "the agent's disk was full"
_COMPLAINTS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


def tells_of_full_disk(text: str | None) -> bool:
    return any(complaint in (text or "") for complaint in _COMPLAINTS)


def make_room(workspace: Workspace) -> str | None:
    """Gives up the kept builds if need be. Returns why no job can be taken, if that was not enough."""
    if _free(workspace.folder) < LEAST_FREE:
        _forget_builds(workspace)
    if _free(workspace.folder) < LEAST_FREE:
        return f"less than {LEAST_FREE // 2**20} MiB is free in {workspace.folder}"
    return None


class DiskWatch:
    """Over one job. A compiler that fails removes its output at once, so what was said counts too."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._was_seen_full = workspace, False
        self._folders = workspace.folder, Path(os.environ.get("TMPDIR") or "/tmp")

    def look(self) -> None:
        with suppress(OSError):
            self._was_seen_full |= any(_free(folder) < AS_GOOD_AS_FULL for folder in self._folders)

    def judge(self, harvest: Harvest, log: str) -> Harvest:
        """What was measured stands. What failed does not."""
        self.look()
        compared = harvest.comparison
        runs = [compared.base, compared.head] if compared else [harvest.run] if harvest.run else []
        reasons = [harvest.reason, *(each.reason for run in runs for each in run.results)]
        was_full = self._was_seen_full or (harvest.ending != "done" and tells_of_full_disk(log))
        if not (was_full or any(map(tells_of_full_disk, reasons))):
            return harvest
        # They may be what fills it. And a build that passed over a failed write would break later jobs.
        if was_full or harvest.ending != "done" or not all(map(_has_a_value, runs)):
            _forget_builds(self._workspace)
        if harvest.ending == "given_back" or (harvest.ending == "done" and not any(map(_failures, runs))):
            return harvest
        if harvest.run and _has_a_value(harvest.run):
            return harvest.model_copy(update={"run": _excused(harvest.run, was_full)})
        # Such as a case that never fits into /dev/shm. It raises no alarm, and the others are sound.
        if compared and not was_full and _has_a_value(runs[0]) and _failures(runs[0]) == _failures(runs[1]):
            return harvest
        return ended("machine_fault", ": ".join([FULL, *list(filter(None, reasons))[:1]]))


def _excused(run: Run, every_failure: bool) -> Run:
    results = [
        each.model_copy(update={"status": "unavailable", "reason": FULL})
        if each.status == "failed" and (every_failure or tells_of_full_disk(each.reason))
        else each
        for each in run.results
    ]
    return run.model_copy(update={"results": results})


def _has_a_value(run: Run) -> bool:
    return any(each.status == "ok" for each in run.results)


def _failures(run: Run) -> set[object]:
    return {case_key(each.benchmark, each.params) for each in run.results if each.status == "failed"}


def _forget_builds(workspace: Workspace) -> None:
    with suppress(OSError):
        trim(workspace.builds, 0)


def _free(folder: Path) -> int:
    return shutil.disk_usage(folder).free

"""One job, from its lease to its report."""

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfwatch.agent import sources
from perfwatch.agent.building import BUILD_ONLY, builds_of
from perfwatch.agent.credentials import job_variables
from perfwatch.agent.devices import Held, Rack
from perfwatch.agent.disk import DiskWatch
from perfwatch.agent.inspection import Inspector
from perfwatch.agent.lease import Lease
from perfwatch.agent.order import ORDER, Order, ended, read_harvest
from perfwatch.agent.process import run_watched
from perfwatch.agent.tenure import Tenure
from perfwatch.agent.workspace import Workspace
from perfwatch.git import GitError
from perfwatch.model.job import Assignment, Harvest, Report
from perfwatch.settings import Settings
from perfwatch.tracking.clone import Clone

STOPPING = "its agent was stopped"


@dataclass(frozen=True)
class Station:
    """What an agent measures with."""

    rack: Rack
    inspector: Inspector
    workspace: Workspace
    settings: Settings
    wrapper: Sequence[str]
    is_draining: Callable[[], bool]
    must_stop: Callable[[], bool]

    def attempt(self, assignment: Assignment, lease: Lease, held: Held) -> Report:
        devices = assignment.devices
        tenure = Tenure(self.rack, held, devices, assignment.limit_seconds)
        if unfit := self.inspector.before(devices):
            harvest = ended("given_back", unfit)
        else:
            disk = DiskWatch(self.workspace)
            harvest = disk.judge(self._measure(assignment, lease, tenure, disk), lease.text)
            if fault := self.inspector.after(devices) or _on_another_card(harvest, self.rack, devices):
                harvest = ended("machine_fault", fault)
        if harvest.ending == "machine_fault":
            self.inspector.doubt()
        tenure.count()
        return Report(
            **dict(harvest), lease=lease.key, log=lease.text, seconds=tenure.seconds, joules=tenure.joules
        )

    def _measure(self, assignment: Assignment, lease: Lease, tenure: Tenure, disk: DiskWatch) -> Harvest:
        def should_stop() -> bool:
            disk.look()
            return lease.is_revoked or self.must_stop() or tenure.is_overdue

        try:
            lease.log("Fetching")
            clone = Clone(self.workspace.repository, assignment.repository, self.settings.git_credentials)
            assignment = sources.prepare(clone, assignment)
            with self.workspace.job_folder() as folder:
                command, variables = self._set_up(assignment, folder)
                if builds_of(assignment.work, self.workspace.repository):
                    tenure.let_go()
                    run_watched([*command, BUILD_ONLY], folder, variables, lease.log, should_stop)
                    if should_stop():
                        return self._unfinished(assignment, lease, tenure, "was stopped")
                    if not tenure.take_back(should_stop):
                        return ended("given_back", "its devices were busy after its build")
                status = run_watched(command, folder, variables, lease.log, should_stop)
                harvest = read_harvest(folder)
        except sources.MissingCommitError as error:
            return ended("commit_fault", error)
        except (GitError, OSError) as error:
            return ended("machine_fault", error)
        # A scheduler may signal every process, and what that breaks is nobody's fault.
        if harvest and (harvest.ending == "done" or not self.is_draining()):
            return harvest
        return self._unfinished(assignment, lease, tenure, f"ended with status {status}, and no result")

    def _unfinished(self, assignment: Assignment, lease: Lease, tenure: Tenure, how: str) -> Harvest:
        if tenure.is_overdue:
            return ended("commit_fault", f"it ran past job_hours, {assignment.limit_seconds / 3600:g}")
        if lease.is_revoked or self.is_draining():
            return ended("given_back", STOPPING)
        return ended("machine_fault", f"the measuring process {how}")

    def _set_up(self, assignment: Assignment, folder: Path) -> tuple[list[str], dict[str, str]]:
        """Returns the measuring process's command and variables."""
        is_pull_request = assignment.work.purpose == "pull_request"
        secrets = [
            each.get_secret_value() for each in (self.settings.token, self.settings.git_credentials) if each
        ]
        variables = job_variables(secrets, is_pull_request) | self.rack.variables(assignment.devices)
        if self.settings.pin_numa:
            variables["PERFWATCH_PIN_NUMA"] = "true"
        command = [sys.executable, "-m", "perfwatch.agent.job", str(folder)]
        order = Order(
            assignment=assignment, repository=self.workspace.repository, builds=self.workspace.builds
        )
        if is_pull_request and self.wrapper:
            # Nothing that it could tamper with outlives it.
            order.repository, order.builds = folder / "repository", folder / "builds"
            shutil.copytree(self.workspace.repository, order.repository, symlinks=True)
            variables = {name: value for name, value in variables.items() if not name.startswith("XDG_")}
            for name in ("HOME", "TMPDIR"):
                (folder / name.lower()).mkdir()
                variables[name] = str(folder / name.lower())
            command = [*self.wrapper, *command]
        (folder / ORDER).write_text(order.model_dump_json(), encoding="utf-8")
        return command, variables


def _on_another_card(harvest: Harvest, rack: Rack, devices: Sequence[str]) -> str | None:
    """Without CUDA a suite falls back on the CPU, whose figures must not pass for the card's."""
    if harvest.explanation and rack.testbed.accelerator:
        is_on_cpu = harvest.explanation.explanation.testbed.accelerator is None
        return f"it was given {devices[0]}, and profiled on the CPU" if is_on_cpu else None
    run = harvest.comparison.head if harvest.comparison else harvest.run
    if run and rack.testbed.accelerator:
        facts = run.environment
        used = [facts.get("gpu", "the CPU"), *filter(None, facts.get("other_gpus", "").split(", "))]
        if not set(used) <= set(devices):
            return f"it was given {', '.join(devices)}, and measured on {', '.join(used)}"
    return None

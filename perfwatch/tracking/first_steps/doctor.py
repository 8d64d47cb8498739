"""`perfwatch doctor`: what this machine can measure, found by measuring."""

import importlib.metadata
import platform
import re
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from perfwatch.errors import PerfwatchError
from perfwatch.git import git
from perfwatch.measure.builds.interpreter import inherited_variables
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.hardware import container
from perfwatch.measure.hardware.gpu import NoCounterError
from perfwatch.measure.hardware.machine import Machine, cpu_model
from perfwatch.measure.hardware.pinning import NoPinningError, cpu_list, nearby_cpus
from perfwatch.measure.progress import Progress
from perfwatch.measure.repository import Repository
from perfwatch.model.comparison import Row
from perfwatch.model.run import Run
from perfwatch.settings import Settings
from perfwatch.store.database import Database
from perfwatch.tracking.archive import open_archive
from perfwatch.tracking.first_steps import scratch
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.comparing import compare_revisions
from perfwatch.tracking.measuring.conditions import HEAVY_CONTENTION

QUIET = 0.02  # the change that perfwatch aims to catch
NOISE_BUDGET = 0


@dataclass(frozen=True)
class Finding:
    subject: str
    state: Literal["ok", "limited", "broken"]
    detail: str


def check_up(settings: Settings, progress: Progress) -> list[Finding]:
    machine = Machine.detect(inherited_variables())
    findings = [*_software(), *_repository_and_storage(settings), *_hardware(machine)]
    if machine.gpu:
        findings += [lock_finding(settings.lock_dir), _pinning(machine)]
    try:
        findings += _noise(machine, settings, progress)
    except (PerfwatchError, OSError) as error:
        findings.append(Finding("measuring", "broken", str(error)))
    return findings


def _software() -> Iterator[Finding]:
    yield Finding("python", "ok", platform.python_version())
    try:
        yield Finding("git", "ok", git(Path.cwd(), "--version").removeprefix("git version "))
    except PerfwatchError as error:
        yield Finding("git", "broken", str(error))
    for package in ("torch", "triton"):
        try:
            yield Finding(package, "ok", importlib.metadata.version(package))
        except importlib.metadata.PackageNotFoundError:
            yield Finding(package, "limited", "not installed; the bundled suite needs the extra `suites`")


def _repository_and_storage(settings: Settings) -> Iterator[Finding]:
    project = None
    try:
        repository = Repository.containing(Path.cwd())
    except PerfwatchError:
        yield Finding("suite", "limited", "not in a git repository")
    else:
        try:
            choices, tree = Choices(repository, ProjectConfig()), repository.working_tree()
            project, folder = choices.project, choices.for_revision(tree).suite_folder(tree)
            found = (
                f"{folder}/, stored as the project {project}"
                if folder
                else "none; `perfwatch init` starts one"
            )
            yield Finding("suite", "ok" if folder else "limited", found)
        except PerfwatchError as error:
            yield Finding("suite", "broken", str(error))
    try:
        if settings.server is None:
            yield Finding("storage", "ok", str(Database.open(settings.database_url)))
        elif project is None:
            yield Finding("storage", "limited", "PERFWATCH_SERVER is untried, for lack of a project")
        else:
            open_archive(settings, project)
            yield Finding("storage", "ok", "PERFWATCH_SERVER accepts the token")
    except (PerfwatchError, OSError) as error:
        yield Finding("storage", "broken", str(error))


def _hardware(machine: Machine) -> Iterator[Finding]:
    yield Finding("cpu", "ok", cpu_model())
    gpu = machine.gpu
    if gpu is None:
        yield Finding("gpu", "limited", f"none ({machine.why_no_gpu}); wall time is measured on the CPU")
        yield Finding("energy", "limited", "unavailable: no GPU")
        return
    facts = ", ".join(
        f"{name.replace('_', ' ')} {value}" for name, value in gpu.facts().items() if name != "gpu"
    )
    yield Finding("gpu", "ok", f"{gpu.name}, {gpu.uuid}, {facts}")
    if machine.others:
        more = ", ".join(other.uuid for other in machine.others)
        yield Finding(
            "more gpus", "ok", f"a case may need up to {len(machine.gpus)}, and is given these next: {more}"
        )
    for card in machine.gpus:
        if pids := card.pids():
            listed = ", ".join(map(str, pids))
            yield Finding("other tenants", "limited", f"pid {listed} would void trials on {card.uuid}")
        elif unlisted := card.unlisted_bytes():
            held = f"a process that NVML does not list has {unlisted / 1e9:.1f} GB of {card.uuid}"
            yield Finding("other tenants", "limited", f"{held}, and would void no trial")
    try:
        for card in machine.gpus:
            card.millijoules()
        yield Finding("energy", "ok", "NVML's counter can be read")
    except NoCounterError as error:
        yield Finding("energy", "limited", f"unavailable: {error}")


def lock_finding(lock_dir: Path) -> Finding:
    folder = lock_dir.resolve()
    mount = container.mount_of(folder)
    if mount and container.is_private(mount):
        return Finding(
            "gpu lock",
            "limited",
            f"{folder} seems to be this container's own, so another perfwatch could use the card meanwhile. "
            "Mount one folder of the host in every container, and name it everywhere: "
            "-v /tmp:/locks -e PERFWATCH_LOCK_DIR=/locks",
        )
    if mount and container.is_contained():
        source = f"{mount.outside(folder)} of a file system outside the container"
        return Finding("gpu lock", "ok", f"in {folder}, which is {source}; it holds against all who use that")
    return Finding("gpu lock", "ok", f"in {folder}; a container must mount that to take turns with this host")


def _pinning(machine: Machine) -> Finding:
    try:
        cpus = cpu_list(nearby_cpus(machine.gpus)[machine.gpus[0]])
    except NoPinningError as error:
        return Finding("numa", "limited" if machine.pins_to_node else "ok", f"cannot be pinned: {error}")
    if machine.pins_to_node:
        return Finding("numa", "ok", f"pinned to CPUs {cpus}")
    return Finding("numa", "ok", f"not pinned; PERFWATCH_PIN_NUMA=1 would measure on CPUs {cpus}")


def strangers_finding(told_by: str | None, has_own_pids: bool) -> Finding:
    """From what NVML listed while perfwatch was measuring."""
    mend = "; `--pid=host` or `hostPID: true` mends that"
    if told_by is None:
        return Finding("strangers", "limited", "cannot be seen: NVML listed none of perfwatch's processes")
    if told_by == "count":
        detail = "NVML gives the host's process ids, so one that joins later is told only by their number"
        return Finding("strangers", "limited", detail + mend)
    if has_own_pids:
        detail = "NVML gives this container's process ids, and may leave out every process outside it"
        return Finding("strangers", "limited", detail + mend)
    return Finding("strangers", "ok", "NVML lists the card's processes by id, and another's voids the trial")


def _contention(run: Run) -> Finding:
    trials = [trial for result in run.results for trial in result.telemetry]
    read = {
        kind: statistics.median(shares)
        for kind in HEAVY_CONTENTION
        if (shares := [share for trial in trials if (share := getattr(trial, kind)) is not None])
    }
    if not read:
        return Finding("cpu contention", "limited", "unavailable: this kernel does not count it")
    is_heavy = any(share >= HEAVY_CONTENTION[kind][0] for kind, share in read.items())
    detail = "; ".join(HEAVY_CONTENTION[kind][1].format(share) for kind, share in read.items())
    return Finding("cpu contention", "limited" if is_heavy else "ok", detail)


def _noise(machine: Machine, settings: Settings, progress: Progress) -> list[Finding]:
    """Compares a commit with itself, by the path that every comparison takes."""
    with tempfile.TemporaryDirectory(prefix="perfwatch-doctor-") as folder:
        repository = scratch.create_repository(Path(folder, "repository"))
        revision = scratch.commit(repository, "Noise", {"benchmarks/noise.py": scratch.template("noise.py")})
        choices = Choices(repository, ProjectConfig(budget=NOISE_BUDGET, preload=None if machine.gpu else []))
        selection = Selection() if machine.gpu else Selection([re.compile("cpu")])
        apart = settings.model_copy(update={"cache_dir": Path(folder, "cache")})
        measured = compare_revisions(revision, revision, choices, selection, apart, progress, machine)
    if measured.comparison.interrupted:
        raise KeyboardInterrupt
    findings = [_noise_finding(row) for row in measured.comparison.results if row.gating]
    if any(result.status == "ok" for result in measured.head.results):
        findings.append(_contention(measured.head))
    if any(each.highest_clock_mhz for result in measured.head.results for each in result.telemetry):
        findings.append(strangers_finding(machine.tenancy.told_by, container.has_own_pids()))
    if machine.idle_watts:
        findings.append(Finding("idle power", "ok", f"{machine.idle_watts:.0f} W"))
    return findings


def _noise_finding(row: Row) -> Finding:
    subject = "energy noise" if row.unit == "J" else "cpu noise" if "cpu" in row.benchmark else "gpu noise"
    if row.detectable is None or row.interval is None:
        return Finding(subject, "broken" if row.newly_failed else "limited", f"{row.verdict}: {row.reason}")
    margin = (row.interval[1] - row.interval[0]) / 2
    detail = f"± {margin:.1%} from {row.processes} processes a side, enough to see {row.detectable:.1%}"
    if row.detectable <= QUIET:
        return Finding(subject, "ok", detail)
    return Finding(subject, "limited", f"{detail}; smaller ones take more processes and time")

"""A job's builds, wheels and images, which come before its measuring so that no card stands idle for them."""

import time
from contextlib import suppress
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.prebuilt import MissingArtifactError
from perfwatch.measure.builds.sides import check_out
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.progress import Progress, Step
from perfwatch.measure.repository import Repository, Revision
from perfwatch.model.job import Work
from perfwatch.tracking.measuring.choices import Choices

BUILD_ONLY = "--build-only"  # of the measuring process
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30  # between looks for a wheel or image


def builds_of(work: Work, repository: Path) -> list[tuple[Revision, ProjectConfig]]:
    """Runs no project code. What is wrong with the settings is left for the measuring to report."""
    with suppress(PerfwatchError):
        choices = Choices(Repository(repository), ProjectConfig(), is_users_checkout=False)
        # A comparison takes only files from its suite's revision, and a run imports them there.
        shas = dict.fromkeys(filter(None, [work.base or work.suite, work.head.sha]))
        sides = [(each, choices.for_revision(each)) for each in map(choices.repository.revision, shas)]
        return [(revision, config) for revision, config in sides if _is_slow_to_get(config)]
    return []


def _is_slow_to_get(config: ProjectConfig) -> bool:
    """A wrapper's first use may pull an image."""
    return bool(config.build or config.wheel or config.wrapper)


def build(work: Work, repository: Path, cache: Path, progress: Progress) -> None:
    """Fills the cache. The measuring meets a failure again, and judges whose it is."""
    for revision, config in builds_of(work, repository):
        with suppress(PerfwatchError, OSError):
            _get(revision, config, cache, progress)


def _get(revision: Revision, config: ProjectConfig, cache: Path, progress: Progress) -> None:
    """A new commit's wheel or image is still being made. An old one's is not coming."""
    committed = revision.commit().time
    deadline = min(time.time(), committed.timestamp() if committed else 0) + config.build_timeout
    pause = FIRST_PAUSE
    while True:
        try:
            with check_out(revision, config, cache, progress=progress):
                return
        except MissingArtifactError as error:
            if time.time() >= deadline:
                raise
            if pause == FIRST_PAUSE:
                progress(Step(f"Waiting, as {error}"))
        time.sleep(max(0, min(pause, deadline - time.time())))
        pause = min(2 * pause, LONGEST_PAUSE)

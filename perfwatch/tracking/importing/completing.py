"""Makes run documents of drafts, with what the flags and the repository add."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from perfwatch.caching import cached_property
from perfwatch.errors import InvalidError, describe_problems
from perfwatch.formats.draft import NO_COMMIT, UNNAMED, Draft, Given
from perfwatch.model.run import IMPORTED_FROM, Result, Run, Testbed
from perfwatch.tracking.importing.placing import Placer
from perfwatch.tracking.importing.reading import Contents

UNKNOWN_TESTBED = "unknown"
NO_BRANCH = "(no branch)"
_HASH = re.compile("[0-9a-f]{4,64}")


@dataclass
class Completer:
    given: Given
    find_placer: Callable[[], Placer]  # only once a file has been read, as it may fetch
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set
    _stored: set[str] = field(default_factory=set)

    @cached_property
    def placer(self) -> Placer:
        return self.find_placer()

    def runs(self, contents: Contents) -> list[Run]:
        """Of one file."""
        runs: list[Run] = []
        told: set[str] = set()
        for draft, results in contents.runs:
            try:
                runs.append(self._run(draft, results, contents.format, told))
            except ValidationError as error:
                raise InvalidError(describe_problems(error.errors())) from None
            told |= _chained(runs[-1])
        self.notes |= contents.notes
        return runs

    def note_stored(self, runs: Iterable[Run]) -> None:
        """Later runs need not repeat their chains."""
        for run in runs:
            self._stored |= _chained(run)

    def _run(self, draft: Draft, results: list[Result], format_name: str, told: set[str]) -> Run:
        given, placer = self.given, self.placer
        sha = self._sha(draft)
        is_placed = placer.knows(sha)
        commit = {"sha": sha, "time": draft.commit_time, "subject": draft.subject}
        if is_placed:
            commit = dict(placer.placed(sha, self._stored, told))
        elif sha != NO_COMMIT:
            order = "date" if draft.commit_time or draft.started_at else "arrival"
            self._note(f"Commits that no repository has are ordered by {order}; --repository names one.")
        is_pull_request = not given.branch and (draft.is_pull_request or placer.is_pull_request(sha))
        commit["branch"] = given.branch or commit.get("branch") or draft.branch
        if is_pull_request:
            self._note("Results of pull requests are stored, but enter no series.")
        elif is_placed and not commit["branch"] and placer.default_branch:
            self._note(f"Commits on no branch's first parents go to {NO_BRANCH}, which raises no alerts.")
            commit["branch"] = NO_BRANCH
        elif not commit["branch"] and sha != NO_COMMIT:
            self._note("Commits of no known branch count as the default one's; --branch names another.")
        # Only a repository that has the commit can be the project's.
        project = given.project or (is_placed and placer.project) or (given.is_dry_run and UNNAMED)
        if not project:
            raise InvalidError("it names no project; give --project")
        if draft.dirty:
            self._note("Results of a tree with uncommitted changes are stored, but enter no series.")
        document: dict[str, Any] = {
            "format": "perfwatch.run/1",
            "project": project,
            "commit": commit,
            "testbed": self._testbed(draft),
            "environment": draft.environment | {IMPORTED_FROM: format_name},
            "default_branch": placer.default_branch if is_placed else None,
            "purpose": "pull_request" if is_pull_request else "history",
            "dirty": draft.dirty,
            "started_at": draft.started_at,
            "results": [],
        }
        # A draft's results are valid and distinct, and checking them again would take a tenth of the time.
        return Run.model_validate(document).model_copy(update={"results": results})

    def _sha(self, draft: Draft) -> str:
        given = self.given
        written = (draft.commit or "").strip().lower()
        # A hash of the tool's own is none of the project's.
        is_doubtful = (
            given.commit and written and draft.commit_is_a_guess and not self.placer.full_hash(written)
        )
        if given.commit and (not written or is_doubtful or given.commit.startswith(written)):
            return given.commit
        if _HASH.fullmatch(written) and (sha := self._full(written)):
            if given.commit:
                self._note("--commit is not used for files that name another.")
            return sha
        if given.is_dry_run and (not written or _HASH.fullmatch(written)):
            self._note("Forty zeros stand for a commit that only --commit or a repository can tell.")
            return NO_COMMIT
        if not written:
            raise InvalidError("it names no commit; give --commit")
        if not _HASH.fullmatch(written):
            raise InvalidError(f"the commit {draft.commit!r:.80} is not a hash")
        raise InvalidError(
            f"only a repository that has {written} can complete that hash; give --repository, or --commit"
        )

    def _full(self, written: str) -> str | None:
        return written if len(written) in (40, 64) else self.placer.full_hash(written)

    def _testbed(self, draft: Draft) -> dict[str, Any]:
        given = self.given
        accelerator = draft.accelerator or (None if draft.testbed_name else given.testbed)
        if given.testbed and given.testbed not in (accelerator, draft.testbed_name):
            self._note("--testbed is not used for files that name another GPU or testbed.")
        if given.gpus and draft.count not in (None, given.gpus):
            self._note("--gpus is not used for files that give another number.")
        testbed = {"accelerator": accelerator, "count": draft.count or given.gpus or 1}
        testbed |= {"cpu": None if accelerator else draft.cpu, "name": draft.testbed_name}
        if not (accelerator or draft.cpu or draft.testbed_name):
            self._note(
                f"Files that name no hardware go to the testbed {UNKNOWN_TESTBED!r}; --testbed names it."
            )
            testbed["name"] = UNKNOWN_TESTBED
        if draft.variant:
            self._note("A machine measured commits in several environments, so each is a testbed.")
            testbed["name"] = f"{Testbed.model_validate(testbed).label} ({draft.variant})"
        return testbed

    def _note(self, text: str) -> None:
        self.notes[text] = None


def _chained(run: Run) -> set[str]:
    """The commits whose parents a store learns from it."""
    return {run.commit.sha, *run.commit.ancestors[:-1]} if run.enters_history else set()

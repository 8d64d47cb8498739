"""Which cases a pull request calls for, and in what order. The Action and the agents share this."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from perfwatch.measure.cases import Case, Selection
from perfwatch.measure.config import EVERY_CASE, PullRequestSettings
from perfwatch.measure.globs import glob_matches
from perfwatch.measure.repository import Revision
from perfwatch.measure.trials.records import CaseRecord
from perfwatch.measure.wrapped.commands import CommandRecord
from perfwatch.measure.wrapped.searching import Search
from perfwatch.model.comparison import PullRequest
from perfwatch.tracking.measuring.choices import Choices

NOT_SELECTED = "no changed path or label selects it"
NOT_USUAL = "the project's --bench and --tag leave it out, and no path or label names a tag of it"
NOTHING_SELECTED = "No changed path or label selects a case, so nothing was built or measured."


class Relevance(IntEnum):
    """Why a case is selected. When time is short, the lowest go first."""

    LABEL = 0
    EDITED = 1
    PATH = 2
    OTHER = 3


@dataclass
class Scope:
    pull_request: PullRequest
    settings: PullRequestSettings
    time_limit: float | None = None
    tags: dict[str, Relevance] = field(default_factory=dict)
    usual: Selection = field(default_factory=Selection)  # what "every case" comes to
    edited_modules: set[str] = field(default_factory=set)  # of the suite, without its package's name

    @property
    def is_empty(self) -> bool:
        return not (self.tags or self.edited_modules)

    def add(self, tags: Iterable[str], relevance: Relevance) -> None:
        for tag in tags:
            # Asking for everything says nothing of what matters most.
            self.tags[tag] = (
                Relevance.OTHER if tag == EVERY_CASE else min(relevance, self.tags.get(tag, relevance))
            )

    def apply(self, records: Sequence[CaseRecord], known: Collection[Case]) -> None:
        """Ranks the selected cases and leaves out the rest. `known` are those of both sides' suites."""
        # Any case may use a module that has none of its own.
        is_shared_code_edited = bool(self.edited_modules - {_module(case) for case in known})
        usual = Search(self.usual, known)
        for record in records:
            case = record.case
            reasons = [self.tags[tag] for tag in case.tags if tag in self.tags]
            reasons += [Relevance.EDITED] * (_module(case) in self.edited_modules)
            is_everything = is_shared_code_edited or EVERY_CASE in self.tags
            if is_everything and not reasons and usual.calls_for(case):
                reasons = [Relevance.OTHER]
                if isinstance(record, CommandRecord) and usual.may_find_in(case):
                    record.search = usual
            if reasons:
                record.rank = min(reasons)
            elif "head" in record.running:  # that it cannot be imported is known at no cost
                record.leave_out(NOT_USUAL if is_everything else NOT_SELECTED)

    def unknown_tags(self, known: Collection[Case]) -> list[str]:
        settings = self.settings
        lists = [settings.tags, *settings.paths.values(), *settings.labels.values()]
        unknown = {tag for tags in lists for tag in tags} - {tag for case in known for tag in case.tags}
        return [
            f"[pull_requests] names the tag {tag!r}, which no case has."
            for tag in sorted(unknown - {EVERY_CASE})
        ]


def _module(case: Case) -> str:
    return case.module.partition(".")[2]


def whole_scope(base: Revision, choices: Choices, pull_request: PullRequest) -> Scope:
    """For when someone has named the cases, so that neither tags nor time leave any out."""
    scope = _empty_scope(base, choices, pull_request)
    scope.add([EVERY_CASE], Relevance.OTHER)
    return scope


def scope_of(
    base: Revision,
    head: Revision,
    choices: Choices,
    pull_request: PullRequest,
    time_limit: float | None = None,
) -> Scope:
    """By the base's settings, so that a pull request cannot exclude itself. `time_limit` replaces theirs."""
    scope = _empty_scope(base, choices, pull_request)
    settings = scope.settings
    scope.time_limit = time_limit or settings.time_limit
    for label in scope.pull_request.labels:
        scope.add(settings.labels.get(label, ()), Relevance.LABEL)

    suites = {folder for side in (base, head) if (folder := choices.for_revision(side).suite_folder(side))}
    changed = head.paths_changed_since(base)
    if not changed:
        scope.add(settings.tags, Relevance.OTHER)
    for path in changed:
        matched = [tags for pattern, tags in settings.paths.items() if glob_matches(pattern, path)]
        for tags in matched:
            scope.add(tags, Relevance.PATH)
        in_suite = [path.removeprefix(f"{folder}/") for folder in suites if path.startswith(f"{folder}/")]
        if path.endswith(".py"):
            scope.edited_modules.update(name.removesuffix(".py").replace("/", ".") for name in in_suite)
        if not matched:
            is_suite_data = in_suite and not path.endswith(".py")
            scope.add([EVERY_CASE] if is_suite_data else settings.tags, Relevance.OTHER)
    if choices.committed(base) != choices.committed(head):
        scope.add([EVERY_CASE], Relevance.OTHER)
    return scope


def _empty_scope(base: Revision, choices: Choices, pull_request: PullRequest) -> Scope:
    settings = choices.committed(base).pull_requests
    labels = sorted({label.casefold() for label in pull_request.labels})
    mapped = sorted(label for label, tags in settings.labels.items() if tags)
    return Scope(pull_request.model_copy(update={"labels": labels, "mapped_labels": mapped}), settings)

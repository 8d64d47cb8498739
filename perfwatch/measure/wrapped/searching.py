"""Which commands must be run to find cases that are asked for by name: no suite declares what they write."""

from collections.abc import Iterable

from perfwatch.measure.cases import Case, Selection
from perfwatch.measure.wrapped.written import is_same_value


class Search:
    """A command may take minutes, so it is searched only for what no declared case answers."""

    def __init__(self, selection: Selection, declared: Iterable[Case]) -> None:
        self.selection = selection
        self._keys = set(selection.keys)
        self._patterns = [] if selection.keys else list(selection.patterns)
        for case in filter(selection.includes, declared):
            self.note_found(case)
        self.is_by_pattern = bool(self._patterns)

    @property
    def is_answered(self) -> bool:
        return not (self._keys or self._patterns)

    def note_found(self, case: Case) -> None:
        self._keys.discard(case.key)
        self._patterns = [pattern for pattern in self._patterns if not case.matches(pattern)]

    def may_find_in(self, case: Case) -> bool:
        """A key is found once. A pattern may match in any number of commands."""
        if case.command is None or not Selection(tags=self.selection.tags).includes(case):
            return False
        return self.is_by_pattern or any(_has_parameters_of(case, dict(params)) for _, params in self._keys)

    def calls_for(self, case: Case) -> bool:
        return self.selection.includes(case) or self.may_find_in(case)


def _has_parameters_of(command: Case, params: dict[str, str]) -> bool:
    return all(
        name in params and is_same_value(value, params[name]) for name, value in command.params.items()
    )

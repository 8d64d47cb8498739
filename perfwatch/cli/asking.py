"""What the commands on a stored project share: which project is meant, and how an answer is shown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer
from rich.text import Text

from perfwatch.cli import options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.tracking.archive import Archive

Item = TypeVar("Item")


@contextmanager
def about(project: str | None, as_json: bool = False) -> Iterator[tuple["Archive", str]]:
    """The database or service, and the project's name. Errors inside end the command with a message."""
    with output.reporting_errors(as_json):
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive

        archive = open_archive(Settings())
        if project is None:
            project = _implied_project(archive)
        else:
            options.check_project_name(project)
        yield archive, project


def _implied_project(archive: "Archive") -> str:
    """The only one, or else this repository's."""
    from perfwatch.measure.config import ProjectConfig
    from perfwatch.measure.repository import Repository
    from perfwatch.tracking.measuring.choices import Choices

    names = [project.name for project in archive.projects()]
    if len(names) == 1:
        return names[0]
    with suppress(PerfwatchError):
        if (here := Choices(Repository.containing(Path.cwd()), ProjectConfig()).project) in names:
            return here
    raise PerfwatchError(f"say which with --project. Stored projects: {', '.join(names[:20]) or 'none'}")


def hand_down(context: typer.Context, project: str | None, as_json: bool) -> bool:
    """True if a subcommand follows. It then gets the flags that came before its name."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"project": project, "as_json": as_json}}
    return context.invoked_subcommand is not None


def warn_of_unwatched_history(archive: "Archive", project: str) -> None:
    """As when the first run came from a feature branch, or the default branch was mistyped."""
    from functools import partial

    from perfwatch.tracking.archive import every
    from perfwatch.tracking.operations.series import list_branches

    branches = every(partial(archive.call, project, list_branches))
    longest = max(branches, key=lambda branch: (branch.commits, branch.watched), default=None)
    if longest and not longest.watched:
        advice = "`perfwatch project set --default-branch` changes that"
        output.tell(
            f"The longest branch, {longest.name}, is not the default and raises no alerts; {advice}.",
            "yellow",
        )


def show_as_json(answer: object) -> None:
    from pydantic_core import to_json

    output.show_json(to_json(answer).decode())


def show_list(
    found: Sequence[object],
    as_json: bool,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    if_empty: str,
) -> None:
    if as_json:
        show_as_json(found)
    else:
        show_table(header, rows, if_empty)


def show_lines(
    found: Sequence[Item], as_json: bool, lines_of: Callable[[Sequence[Item]], Iterable[Text]], if_empty: str
) -> None:
    if as_json:
        show_as_json(found)
    elif found:
        output.show(lines_of(found))
    else:
        output.tell(if_empty)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], if_empty: str) -> None:
    from perfwatch.report.text import table_lines

    if rows := list(rows):
        output.show(table_lines(header, rows))
    else:
        output.tell(if_empty)

"""Projects and their settings."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, func, select, update

from perfwatch.errors import NotFoundError
from perfwatch.model.project import Project, ProjectSettings
from perfwatch.model.run import USUAL_DEFAULT_BRANCHES, Run
from perfwatch.store.interning import insert_if_absent
from perfwatch.store.tables import analyses, projects, runs

_WITH_ANALYSIS = select(projects, analyses.c.revision.label("analysed_revision")).outerjoin(analyses)
_PUBLIC_NAMES = select(projects.c.name).where(projects.c.public)


@dataclass(frozen=True)
class StoredProject:
    id: int
    name: str
    default_branch: str | None
    settings: ProjectSettings
    revision: int
    edited_at_revision: int
    analysed_revision: int
    created_at: datetime

    def follows(self, earlier: "StoredProject") -> bool:
        """Whether it is that project, with nothing but runs and experiments added since."""
        is_unedited = (self.created_at, self.edited_at_revision) == (
            earlier.created_at,
            earlier.edited_at_revision,
        )
        return is_unedited and self.revision >= earlier.revision

    def shown(self) -> Project:
        return Project.model_validate(self, from_attributes=True)


def lock_project(connection: Connection, name: str) -> int:
    """Creates it if need be, and makes other writers to it wait until this transaction ends."""
    locked = select(projects.c.id).where(projects.c.name == name).with_for_update(key_share=True)
    if (found := connection.scalar(locked)) is None:
        new = insert_if_absent(connection, projects)
        connection.execute(new.values(name=name, created_at=datetime.now(UTC)))
        found = connection.execute(locked).scalar_one()
    return int(found)


def find_project(connection: Connection, name: str) -> StoredProject:
    row = connection.execute(_WITH_ANALYSIS.where(projects.c.name == name)).first()
    if row is None:
        names = ", ".join(connection.scalars(select(projects.c.name).order_by(projects.c.name).limit(20)))
        raise NotFoundError(f"there is no project {name!r}. Stored projects: {names or 'none'}")
    return _stored(row)


def all_projects(connection: Connection) -> list[StoredProject]:
    return sorted(map(_stored, connection.execute(_WITH_ANALYSIS)), key=lambda project: project.name)


def public_names(connection: Connection) -> set[str]:
    return set(connection.scalars(_PUBLIC_NAMES))


def _stored(row: Any) -> StoredProject:
    settings = ProjectSettings(**row.settings or {}, public=row.public)
    return StoredProject(
        id=row.id,
        name=row.name,
        default_branch=settings.default_branch or row.default_branch,
        settings=settings,
        revision=row.revision,
        edited_at_revision=row.edited_at_revision,
        analysed_revision=row.analysed_revision or 0,
        created_at=row.created_at,
    )


def save_settings(connection: Connection, project_id: int, settings: ProjectSettings) -> None:
    stored = settings.model_dump(mode="json", exclude={"public"}, exclude_defaults=True)
    connection.execute(_update(project_id).values(public=settings.public, settings=stored))
    note_edit(connection, project_id)


def note_run(connection: Connection, project_id: int, run: Run) -> None:
    """Once a history run is stored: calls for analysis, and learns the default branch."""
    named = _default_of_import(connection, project_id, run) if run.is_imported else run.commit.branch
    first_named = func.coalesce(projects.c.default_branch, named)
    connection.execute(
        _update(project_id).values(revision=projects.c.revision + 1, default_branch=first_named)
    )
    if run.default_branch and not run.is_imported:  # whose word may be a guess
        # The newest word on it, so that a late run cannot undo a branch's renaming.
        made = func.coalesce(runs.c.started_at, runs.c.commit_time, runs.c.received_at)
        told = select(runs.c.default_branch).where(runs.c.project_id == project_id, runs.c.in_history)
        newest = (
            told.where(runs.c.default_branch.is_not(None)).order_by(made.desc(), runs.c.id.desc()).limit(1)
        )
        # Finding it sorts the project's runs, which an upload that agrees with what is known is spared.
        disputed = _update(project_id).where(projects.c.default_branch.is_distinct_from(run.default_branch))
        connection.execute(disputed.values(default_branch=newest.scalar_subquery()))


def _default_of_import(connection: Connection, project_id: int, run: Run) -> str | None:
    """A side branch must not take over a history that was imported without naming any."""
    if run.default_branch or run.commit.branch in (None, *USUAL_DEFAULT_BRANCHES):
        return run.default_branch or run.commit.branch
    stored = select(runs.c.id).where(runs.c.project_id == project_id, runs.c.in_history).limit(2)
    return run.commit.branch if len(connection.execute(stored).all()) == 1 else None


def note_edit(connection: Connection, project_id: int) -> None:
    """Calls for every series to be analysed again."""
    later = projects.c.revision + 1
    connection.execute(_update(project_id).values(revision=later, edited_at_revision=later))


def _update(project_id: int) -> Any:
    return update(projects).where(projects.c.id == project_id)

from typing import Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.errors import PerfwatchError


def export(project: Annotated[str, typer.Option(metavar="NAME", help="The project to export.")]) -> None:
    """Print a project's runs with their raw samples, one run document a line."""
    with output.reporting_errors():
        from perfwatch.settings import Settings
        from perfwatch.store import runs
        from perfwatch.store.database import Database

        options.settings_from_flags(project=project)
        settings = Settings()
        if settings.server:
            raise PerfwatchError(
                "export reads a database: unset PERFWATCH_SERVER, and set PERFWATCH_DATABASE_URL"
            )
        with Database.open(settings.database_url).reading() as connection:
            for run in runs.load_all(connection, project):
                print(run.model_dump_json())

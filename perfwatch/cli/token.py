from typing import Annotated

import typer

from perfwatch.cli import options, output

app = typer.Typer(no_args_is_help=True, help="Manage the tokens that the service accepts.")


@app.command()
def create(project: Annotated[str, typer.Option(metavar="NAME", help="Created if need be.")]) -> None:
    """Print a new write token. It cannot be shown again."""
    with output.reporting_errors():
        from perfwatch.settings import Settings
        from perfwatch.store.database import Database
        from perfwatch.store.projects import create_token

        options.settings_from_flags(project=project)
        settings = Settings()
        database = Database.open(settings.database_url)
        with database.writing() as connection:
            token = create_token(connection, project)
        print(token)
        if settings.server:
            output.tell(f"PERFWATCH_SERVER accepts it only if it serves the database {database}.")

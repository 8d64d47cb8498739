from typing import Annotated

import typer

from perfwatch.cli import options, output


def export(project: Annotated[str, typer.Option(metavar="NAME", help="The project to export.")]) -> None:
    """Print a project's runs with their raw samples, one run document a line."""
    with output.reporting_errors():
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive

        options.settings_from_flags(project=project)
        for run in open_archive(Settings(), project).load_runs(project):
            output.show_json(run.model_dump_json())
            if output.stdout.quiet:  # the reader has left
                break

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.cli.serve import listen, serve_on
from perfwatch.errors import PerfwatchError


def demo(
    serve: Annotated[bool, typer.Option(help="Serve the results afterwards, or exit.")] = True,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port to serve on; by default 8000, or any free one."),
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Build the repository here, and keep it.")
    ] = None,
) -> None:
    """Measure a scratch repository with harmless edits, a speed-up and a slowdown."""
    with output.reporting_errors():
        from perfwatch.report.terminal import comparison_lines, plain
        from perfwatch.settings import Settings
        from perfwatch.store.database import Database
        from perfwatch.tracking.archive import DatabaseArchive
        from perfwatch.tracking.demo import CHANGES, compare_changes

        settings = Settings()
        database = Database.open(settings.database_url)
        with (
            tempfile.TemporaryDirectory(prefix="perfwatch-demo-") as folder,
            output.showing_progress() as progress,
        ):
            scratch = Path(folder)
            compared = compare_changes(keep or scratch / "repository", scratch / "cache", settings, progress)
            for number, (change, measured) in enumerate(compared, 1):
                DatabaseArchive(database).save_comparison(measured)
                title = plain(f"\n{number} of {len(CHANGES)}: {change.story}\n", "bold underline")
                output.show([title, *comparison_lines(measured.comparison), plain("")])
                if measured.comparison.interrupted:
                    raise KeyboardInterrupt
        if not serve:
            output.tell(f"Stored in {database}; `perfwatch serve` shows the comparisons.")
            return
        try:
            listener = listen("127.0.0.1", options.DEFAULT_PORT if port is None else port)
        except PerfwatchError as error:
            output.tell(f"{error}; using a free one.")
            listener = listen("127.0.0.1", 0)
        serve_on(listener, database)

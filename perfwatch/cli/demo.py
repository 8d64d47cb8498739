import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.cli.serve import listen, serve_on
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.tracking.first_steps.demo import Demo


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
        from perfwatch.settings import Settings
        from perfwatch.store.database import Database
        from perfwatch.tracking.archive import DatabaseArchive
        from perfwatch.tracking.first_steps.demo import open_demo
        from perfwatch.tracking.first_steps.demo_commits import PROJECT

        settings = Settings()
        database = Database.open(settings.database_url)
        with (
            tempfile.TemporaryDirectory(prefix="perfwatch-demo-") as folder,
            output.showing_progress() as progress,
        ):
            scratch, archive = Path(folder), DatabaseArchive(database)
            with open_demo(scratch, keep or scratch / "repository", archive, settings, progress) as opened:
                _show_history(opened)
                _show_comparisons(opened)
                _show_alerts(opened)
        overview = f"/overview?project={PROJECT}"
        if not serve:
            address = f"http://127.0.0.1:{options.DEFAULT_PORT}{overview}"
            output.tell(f"Stored in {database}; `perfwatch serve` shows the dashboard at {address}")
            return
        try:
            listener = listen("127.0.0.1", options.DEFAULT_PORT if port is None else port)
        except PerfwatchError as error:
            output.tell(f"{error}; using a free one.")
            listener = listen("127.0.0.1", 0)
        output.tell(f"The dashboard is at http://127.0.0.1:{listener.getsockname()[1]}{overview}", "bold")
        serve_on(listener, database, quietly=True)


def _show_title(title: str) -> None:
    from perfwatch.report.text import plain

    output.show([plain(f"\n{title}\n", "bold underline")])


def _show_history(opened: "Demo") -> None:
    from perfwatch.report.numbers import number
    from perfwatch.report.text import table_lines
    from perfwatch.tracking.measuring.lining_up import UnmeasuredError

    output.tell(f"Measuring decoding at {len(opened.history)} commits, which take turns.")
    try:
        runs = opened.measure_history()
        columns = {"throughput": "tokens/s", "energy_per_request": "J/request"}
        values = [{each.metric: each.median for each in run.results if each.status == "ok"} for run in runs]
        metrics = [metric for metric in columns if any(metric in each for each in values)]
        rows = [
            (run.commit.sha[:8], *(number(each.get(metric)) for metric in metrics), run.commit.subject or "")
            for run, each in zip(runs, values, strict=True)
        ]
        _show_title("The history of main. One commit should slow decoding.")
        output.show(table_lines(("commit", *map(columns.__getitem__, metrics), "subject"), rows))
        opened.measure_other_batches()
    except UnmeasuredError as error:  # a card that is too old to decode on can still compare some kernels
        output.tell(f"Left out of the history: {error}", "yellow")


def _show_comparisons(opened: "Demo") -> None:
    from perfwatch.report.terminal.comparison import comparison_lines
    from perfwatch.tracking.first_steps.demo import STORIES

    for number, (change, story) in enumerate(STORIES, 1):
        comparison = opened.compare(change)
        _show_title(f"{number} of {len(STORIES)}: {story}")
        output.show(comparison_lines(comparison))
        if comparison.interrupted:
            raise KeyboardInterrupt


def _show_alerts(opened: "Demo") -> None:
    from perfwatch.report.terminal.alerts import listing_lines
    from perfwatch.report.text import plain
    from perfwatch.tracking.first_steps.demo import MONTHLY_TOKENS

    alerts = opened.find_alerts()
    _show_title("Alerts from the history")
    output.show(listing_lines(alerts) if alerts else [plain("None: no step stands out from the noise.")])
    assumed = f"${opened.workload.price:.2f} an hour and {MONTHLY_TOKENS / 1e9:g}B output tokens a month"
    output.show([plain(f"Costs are at an assumed {assumed}.\n", "dim")])

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.model.comparison import ComparisonWithRuns


def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A revision from before the regression.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="A later revision that has it.")],
    bench: options.Bench = None,
    tag: options.Tag = None,
    as_json: options.Json = False,
    suite: Annotated[
        str | None, typer.Option(metavar="REV", help="Whose benchmarks measure every commit (BAD's).")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Extra time to confirm, and again to verify (10m).")
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The smallest change to flag (1%).")
    ] = None,
    gpu_hour_price: Annotated[
        float | None, typer.Option(metavar="DOLLARS", help="For cost per token.")
    ] = None,
    project: options.Project = None,
    build: options.Build = None,
    python: options.Python = None,
) -> None:
    """Find the commit that made a case regress or fail.

    Exits with 0 if it names a commit, and 2 if nothing regressed or it cannot tell.
    """
    with output.reporting_errors(), _null_culprit_on_errors(as_json):
        from perfwatch.analysis.cost.tokens import COST_METRIC, with_cost
        from perfwatch.measure.repository import Repository
        from perfwatch.model.bisection import Probe
        from perfwatch.report.terminal.bisection import bisection_lines, probe_line
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive
        from perfwatch.tracking.measuring.bisecting import LocalBisection, measure_probe, search_between
        from perfwatch.tracking.measuring.choices import Choices

        selection = options.selection_of(bench, tag)
        flags = options.settings_from_flags(
            budget=budget,
            threshold=threshold,
            gpu_hour_price=gpu_hour_price,
            project=project,
            build=build,
            python=python,
        )
        repository = Repository.containing(Path.cwd())
        search = search_between(repository.revision(good), repository.revision(bad))
        pinned = repository.revision(suite or bad)
        choices, settings = Choices(repository, flags), Settings()
        archive = open_archive(settings, choices.project)

        def measure(probe: Probe) -> "ComparisonWithRuns":
            with output.showing_progress() as progress:
                return measure_probe(probe, pinned, choices, selection, settings, progress)

        def store(measured: "ComparisonWithRuns") -> None:
            try:
                archive.save_comparison(measured)
            except PerfwatchError as error:  # the answer is worth having even so
                output.tell(f"perfwatch: the comparison was not stored: {error}", "red")

        def describe(sha: str) -> str:
            return f"{sha[:8]} {repository.revision(sha).commit().subject or ''}".strip()

        local = LocalBisection(search, measure, store, lambda result: output.tell(probe_line(result)))
        bisection = local.run()
        conclusion = bisection.conclusion
        evidence = local.comparisons.get(conclusion.comparison)
        if as_json:
            if evidence:
                priced = with_cost(evidence.model_copy(update={"results": conclusion.changes})).results
                conclusion.changes = [r for r in priced if r.metric != COST_METRIC or r.verdict.is_change]
            output.show_json(bisection.model_dump_json())
        else:
            output.show(bisection_lines(bisection, evidence, describe))
    if bisection.interrupted:
        raise typer.Exit(output.EXIT_INTERRUPTED)
    raise typer.Exit(0 if bisection.culprit else output.EXIT_UNJUDGED)


@contextmanager
def _null_culprit_on_errors(as_json: bool) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if as_json:
            output.show_json(json.dumps({"culprit": None, "error": str(error) or "interrupted"}))
        raise

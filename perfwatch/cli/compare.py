import shlex
from pathlib import Path
from typing import Annotated

import typer

from perfwatch.cli import options, output, planning, variants
from perfwatch.errors import PerfwatchError


def compare(
    base: Annotated[
        str | None,
        typer.Argument(
            metavar="BASE",
            help="A revision, or A...B to start from the merge base. With a --base-* or --head-* flag "
            "it may be left out, and both sides are then the working tree.",
        ),
    ] = None,
    head: Annotated[
        str | None, typer.Argument(metavar="[HEAD]", help="A revision; by default the working tree.")
    ] = None,
    bench: options.Bench = None,
    tag: options.Tag = None,
    as_json: options.Json = False,
    plan: options.Plan = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 2 if anything could not be judged.")
    ] = False,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Extra time for undecided cases (90s).")
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The smallest change to flag (1%).")
    ] = None,
    tolerance: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="How wide an unchanged case's interval may reach (3%)."),
    ] = None,
    gpu_hour_price: Annotated[
        float | None, typer.Option(metavar="DOLLARS", help="For cost per token.")
    ] = None,
    project: options.Project = None,
    build: options.Build = None,
    python: options.Python = None,
    base_python: variants.Python = None,
    head_python: variants.Python = None,
    base_env: variants.Env = None,
    head_env: variants.Env = None,
    base_args: variants.Args = None,
    head_args: variants.Args = None,
    base_build: variants.Build = None,
    head_build: variants.Build = None,
    base_wrapper: variants.Wrapper = None,
    head_wrapper: variants.Wrapper = None,
) -> None:
    """Measure two revisions side by side, and say what changed.

    Exits with 0 if nothing regressed, 1 on a regression or a case that newly fails, and 2 if nothing
    could be judged.
    """
    with output.reporting_errors(as_json):
        from perfwatch.analysis.cost.tokens import with_cost
        from perfwatch.measure.repository import Repository
        from perfwatch.report.pull.cases import Outcome, cases_of, slowed
        from perfwatch.report.pull.reproduce import pattern_for
        from perfwatch.report.terminal.comparison import comparison_lines
        from perfwatch.settings import Settings
        from perfwatch.tracking.archive import open_archive
        from perfwatch.tracking.measuring.choices import Choices
        from perfwatch.tracking.measuring.comparing import compare_revisions
        from perfwatch.tracking.measuring.running import HistoryJob

        selection = options.selection_of(bench, tag)
        flags = options.settings_from_flags(
            budget=budget,
            threshold=threshold,
            tolerance=tolerance,
            gpu_hour_price=gpu_hour_price,
            project=project,
            build=build,
            python=python,
        )
        on_base = variants.variant_of("base", base_python, base_env, base_args, base_build, base_wrapper)
        on_head = variants.variant_of("head", head_python, head_env, head_args, head_build, head_wrapper)
        if base is None and not (on_base or on_head):
            raise PerfwatchError(
                "give BASE, as in `compare main`, or a flag for one side, such as --head-env"
            )
        repository = Repository.containing(Path.cwd())
        revisions = (repository.working_tree(),) * 2 if base is None else repository.pair(base, head)
        choices, settings = Choices(repository, flags), Settings()
        archive = open_archive(settings, choices.project)
        if plan:
            choices.flags = on_head.settings.over(flags)
            job, spare = (
                HistoryJob(choices, selection, settings, None),
                choices.for_revision(revisions[1]).budget,
            )
            planning.show(job, revisions[1:], archive, as_json, lambda each: each.of_comparison(spare))
            return
        with output.showing_progress() as progress:
            measured = compare_revisions(
                *revisions,
                choices,
                selection,
                settings,
                progress,
                variants={"base": on_base, "head": on_head},
            )
        comparison = measured.comparison
        try:
            archive.save_comparison(measured)
        except PerfwatchError as error:  # the verdict is worth having even so
            output.tell(f"perfwatch: the comparison was not stored: {error}", "red")
            stored = False
        else:
            stored = True
        if as_json:
            output.show_json(with_cost(comparison).model_dump_json())
        else:
            output.show(comparison_lines(comparison))
            slower = slowed(cases_of(comparison.results), Outcome.REGRESSED)
            if slower and "package:torch" in measured.head.environment and not comparison.varied:
                again = shlex.join([*filter(None, (base, head)), "--bench", pattern_for(slower[0].name)])
                output.tell(f"To see why: perfwatch explain {again}", "dim")
    if comparison.interrupted:
        raise typer.Exit(output.EXIT_INTERRUPTED)
    codes = {"passed": 0, "regressed": output.EXIT_REGRESSED, "unjudged": output.EXIT_UNJUDGED}
    raise typer.Exit(codes[comparison.outcome(strict)] or (0 if stored else output.EXIT_UNJUDGED))

from pathlib import Path
from typing import Annotated

import typer

from perfwatch.cli import options, output


def once(
    bench: Annotated[
        list[str], typer.Option("--bench", "-b", metavar="REGEX", help="Must match the name of one case.")
    ],
    revision: Annotated[
        str | None, typer.Argument(metavar="[REVISION]", help="By default the working tree.")
    ] = None,
    suite: Annotated[
        str | None,
        typer.Option(metavar="REVISION", help="Take the benchmarks from there; . is the working tree."),
    ] = None,
    build: options.Build = None,
    python: options.Python = None,
) -> None:
    """Warm one case up and call it once, for a profiler such as nsys or ncu.

    The call lies between cudaProfilerStart and cudaProfilerStop. Nothing is timed or stored.
    """
    with output.reporting_errors():
        from perfwatch.measure.profilers.one_call import WORKING_TREE_ARGUMENT
        from perfwatch.measure.repository import Repository, Revision
        from perfwatch.settings import Settings
        from perfwatch.tracking.measuring.choices import Choices
        from perfwatch.tracking.measuring.once import call_once

        selection = options.selection_of(bench, None)
        flags = options.settings_from_flags(build=build, python=python)
        repository = Repository.containing(Path.cwd())

        def named(name: str | None) -> Revision:
            if name is None or name == WORKING_TREE_ARGUMENT:
                return repository.working_tree()
            return repository.revision(name)

        code = named(revision)
        benchmarks = code if suite is None else named(suite)
        # Lines and no bar, since the case and the profiler print here too.
        case = call_once(
            code,
            benchmarks,
            Choices(repository, flags),
            selection,
            Settings(),
            lambda step: output.tell(step.doing, "dim"),
        )
        output.tell(f"Called {case.name} once.")

import logging
from typing import Annotated

import typer

from perfwatch.cli import options, output
from perfwatch.errors import PerfwatchError


def agent(
    server: Annotated[str | None, typer.Option(metavar="URL", help="By default PERFWATCH_SERVER.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Do one job at most.")] = False,
    until_idle: Annotated[bool, typer.Option("--until-idle", help="Exit when no job is left.")] = False,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="By default the token's.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="By default the host's.")] = None,
    testbed: Annotated[str | None, typer.Option(metavar="NAME", help="By default the GPU's model.")] = None,
    isolate: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="A sandbox to run pull requests in, forks' too.")
    ] = None,
    pin_numa: Annotated[
        bool, typer.Option("--pin-numa", help="Measure on the CPUs of the cards' NUMA nodes.")
    ] = False,
    cache_gb: Annotated[float | None, typer.Option(metavar="GB", help="For kept builds (100).")] = None,
    drain_seconds: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="After SIGTERM, give a job back that takes longer."),
    ] = None,
) -> None:
    """Take jobs from the service, measure them on this machine, and report. It needs PERFWATCH_TOKEN."""
    with output.reporting_errors():
        from perfwatch.agent.starting import AgentOptions, run_agent
        from perfwatch.settings import Settings
        from perfwatch.tracking.logs.writing import logging_to

        if once and until_idle:
            raise PerfwatchError("give --once or --until-idle, not both")
        chosen = options.from_flags(
            AgentOptions,
            project=project,
            name=name,
            testbed=testbed,
            isolate=isolate,
            cache_gb=cache_gb,
            drain_seconds=drain_seconds,
        )
        settings = Settings(server=server) if server else Settings()
        settings.pin_numa |= pin_numa
        with logging_to(logging.StreamHandler(), settings):
            tell = logging.getLogger("perfwatch.agent").info
            run_agent(settings, chosen, "one job" if once else "idle" if until_idle else "stopped", tell)

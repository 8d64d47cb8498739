from typing import TYPE_CHECKING, Annotated

import typer

from perfwatch.cli import asking, cost_flags, options
from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.model.traffic import Traffic, VolumeRequest

app = typer.Typer(no_args_is_help=True, help="Say what is served in a month, and which cases stand for it.")

Mix = Annotated[
    list[str] | None,
    typer.Option(metavar="CASE[=WEIGHT]", help="A case that stands for them; repeat it for a mix."),
]


@app.command("set")
def set_traffic(
    output_tokens: Annotated[
        str | None, typer.Option(metavar="COUNT", help="Output tokens a month, such as 2B.")
    ] = None,
    output_case: Mix = None,
    input_tokens: Annotated[
        str | None, typer.Option(metavar="COUNT", help="Input tokens a month that those cases leave out.")
    ] = None,
    input_case: Mix = None,
    requests: Annotated[
        str | None, typer.Option(metavar="COUNT", help="Requests a month that are not counted in tokens.")
    ] = None,
    request_case: Mix = None,
    testbed: Annotated[
        str | None, typer.Option(metavar="GLOB", help="Of every case; or write CASE@TESTBED for each.")
    ] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Replace the monthly volume and its mix. A CASE is a name or a glob pattern that matches one case."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.model.traffic import TrafficRequest
        from perfwatch.tracking.operations import prices

        request = TrafficRequest(
            output_tokens=_volume("--output-tokens", output_tokens, "--output-case", output_case, testbed),
            input_tokens=_volume("--input-tokens", input_tokens, "--input-case", input_case, testbed),
            requests=_volume("--requests", requests, "--request-case", request_case, testbed),
        )
        if request == TrafficRequest():
            raise PerfwatchError("give a volume: --output-tokens, --input-tokens or --requests")
        _show(archive.call(project, prices.set_traffic, request), as_json)


@app.command()
def show(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show the volume that each case stands for."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.tracking.operations import prices

        _show(archive.call(project, prices.get_traffic), as_json)


@app.command()
def clear(project: options.Project = None, as_json: options.Json = False) -> None:
    """Forget the traffic. Alerts then state no monthly cost."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.tracking.operations import prices

        _show(archive.call(project, prices.clear_traffic), as_json)


def _volume(
    flag: str, amount: str | None, mix_flag: str, cases: list[str] | None, testbed: str | None
) -> "VolumeRequest | None":
    from perfwatch.model.traffic import LARGEST_MIX, VolumeRequest, WeightRequest

    if amount is None and not cases:
        return None
    if amount is None or not cases:
        raise PerfwatchError(f"give {flag} and {mix_flag} together; `perfwatch cost` lists the cases")
    weights = [cost_flags.weighted(mix_flag, text) for text in cases]
    if len({weight is None for _, weight in weights}) > 1:
        raise PerfwatchError(f"{mix_flag}: give every case a weight, or none")
    if len(weights) > LARGEST_MIX:
        raise PerfwatchError(f"{mix_flag}: a mix has {LARGEST_MIX} cases at most")
    mix = [options.from_flags(WeightRequest, case=case, testbed=testbed, weight=w) for case, w in weights]
    return VolumeRequest(per_month=cost_flags.count(flag, amount), mix=mix)


def _show(traffic: "Traffic", as_json: bool) -> None:
    from perfwatch.report.cost import volume
    from perfwatch.report.numbers import percent

    if as_json:
        return asking.show_as_json(traffic)
    rows = [
        (each.case, each.testbed, percent(each.share, signed=False), volume(each)) for each in traffic.mix
    ]
    header = ("case", "testbed", "share", "a month")
    return asking.show_table(header, rows, "No traffic is set; `perfwatch traffic set` sets it.")

from functools import partial
from typing import Annotated

import typer

from perfwatch.cli import asking, cost_flags, options, output
from perfwatch.errors import PerfwatchError

app = typer.Typer(no_args_is_help=True, help="Say what each testbed costs, from which date.")


@app.command("set")
def set_price(
    testbed: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="As `perfwatch cost` shows it; by default the only one."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Its first day; by default today.")
    ] = None,
    gpu_hour: Annotated[
        str | None, typer.Option(metavar="DOLLARS", help="Rented: for one GPU for one hour.")
    ] = None,
    purchase: Annotated[
        str | None, typer.Option(metavar="DOLLARS", help="Owned: for one GPU and its share of the host.")
    ] = None,
    lifetime: Annotated[
        str | None, typer.Option(metavar="YEARS", help="Owned: until the purchase is written off.")
    ] = None,
    overhead: Annotated[
        str | None, typer.Option(metavar="DOLLARS", help="Owned: a year, for one GPU; by default 0.")
    ] = None,
    electricity: Annotated[
        str | None, typer.Option(metavar="DOLLARS", help="Owned: for a kWh; 0 if the overhead includes it.")
    ] = None,
    pue: Annotated[
        float | None, typer.Option(metavar="FACTOR", help="Owned: multiplies measured energy; by default 1.")
    ] = None,
    utilisation: Annotated[
        str | None,
        typer.Option(
            "--utilisation",
            "--utilization",
            metavar="SHARE",
            help="Of paid time that is busy; by default 100%.",
        ),
    ] = None,
    gpus: Annotated[
        int | None, typer.Option(metavar="COUNT", help="By default what the testbed's runs state.")
    ] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Set a rented or an owned price, until the testbed's next."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.model.price import Owned, PriceRequest, Rented
        from perfwatch.report.cost import terms
        from perfwatch.tracking.operations import prices

        owning = {
            "purchase": cost_flags.dollars("--purchase", purchase),
            "lifetime": cost_flags.years("--lifetime", lifetime),
            "overhead": cost_flags.dollars("--overhead", overhead, "y|yr|year"),
            "electricity": cost_flags.dollars("--electricity", electricity, "kwh"),
            "pue": pue,
        }
        given = [name for name, value in owning.items() if value is not None]
        if gpu_hour is not None and given:
            raise PerfwatchError(
                f"--{given[0]} is for owned hardware; a rent (--gpu-hour) includes everything"
            )
        if gpu_hour is None and not given:
            raise PerfwatchError(
                "give --gpu-hour if rented, or --purchase, --lifetime and --electricity if owned"
            )
        rent = cost_flags.dollars("--gpu-hour", gpu_hour, "h|hr|hour|gpu-hour")
        request = options.from_flags(
            PriceRequest,
            testbed=testbed,
            since=cost_flags.day("--since", since),
            basis=options.from_flags(Owned, kind="owned", **owning)
            if given
            else options.from_flags(Rented, kind="rented", gpu_hour=rent),
            utilisation=cost_flags.share("--utilisation", utilisation),
            gpus=gpus,
        )
        price = archive.call(project, prices.set_price, request)
        if as_json:
            asking.show_as_json(price)
        else:
            output.tell(f"Price {price.id}: {price.testbed} is {terms(price)}, from {price.since}.")
            if since is None:
                output.tell("To price earlier days too, give --since.", "dim")
        if not price.measured:
            output.tell(
                f"No run has the testbed {price.testbed!r} yet; `perfwatch cost` shows their whole labels.",
                "yellow",
            )


@app.command("list")
def list_prices(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show every price, by testbed and date."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.report.cost import terms
        from perfwatch.tracking.archive import every
        from perfwatch.tracking.operations import prices

        found = every(partial(archive.call, project, prices.list_prices))
        rows = [
            (str(p.id), p.testbed + ("" if p.measured else " (no runs)"), str(p.since), terms(p))
            for p in found
        ]
        header = ("id", "testbed", "since", "terms")
        asking.show_list(found, as_json, header, rows, "No prices; `perfwatch price set` adds one.")


@app.command()
def remove(
    price_id: Annotated[int, typer.Argument(metavar="ID", help="As `price list` shows it.")],
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Remove a price. The one before it then holds for longer."""
    with asking.about(project, as_json) as (archive, project):
        from perfwatch.tracking.operations import prices

        removed = archive.call(project, prices.remove_price, price_id)
        if as_json:
            return asking.show_as_json(removed)
        return output.tell(f"The price of {removed.testbed} from {removed.since} is removed.")

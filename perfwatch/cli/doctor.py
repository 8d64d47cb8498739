import json
from dataclasses import asdict

import typer

from perfwatch.cli import options, output

_MARKS = {"ok": ("ok  ", "green"), "limited": ("note", "yellow"), "broken": ("FAIL", "bold red")}


def doctor(as_json: options.Json = False) -> None:
    """Say what this machine can measure, and how noisy it is.

    Exits with 2 if something would stop perfwatch from working.
    """
    with output.reporting_errors(as_json):
        from perfwatch.report.text import plain
        from perfwatch.settings import Settings
        from perfwatch.tracking.first_steps.doctor import check_up

        with output.showing_progress() as progress:
            findings = check_up(Settings(), progress)
        if as_json:
            output.show_json(json.dumps({"findings": [asdict(finding) for finding in findings]}))
        else:
            width = max(len(finding.subject) for finding in findings)
            output.show(
                plain(*_MARKS[f.state]) + plain(f"  {f.subject:{width}}  {f.detail}") for f in findings
            )
    if any(finding.state == "broken" for finding in findings):
        raise typer.Exit(output.EXIT_UNJUDGED)

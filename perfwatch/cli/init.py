from pathlib import Path

from perfwatch.cli import output


def init() -> None:
    """Start a suite and a settings file in this repository. Nothing is overwritten."""
    with output.reporting_errors():
        from perfwatch.measure.repository import Repository
        from perfwatch.report.text import plain
        from perfwatch.tracking.first_steps.init import start_suite

        lines = start_suite(Repository.containing(Path.cwd()).root)
        lines += [
            "",
            "Next:",
            "  perfwatch doctor               what this machine can measure",
            "  perfwatch compare HEAD         your uncommitted edits against the last commit",
            "  perfwatch compare main...HEAD  this branch against main, once the suite is committed",
        ]
        output.show(map(plain, lines))

"""What commands print, and how they end."""

import json
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer
from rich.console import Console
from rich.text import Text

from perfwatch.errors import PerfwatchError

if TYPE_CHECKING:
    from perfwatch.measure.progress import Progress, Step

EXIT_REGRESSED = 1
EXIT_UNJUDGED = 2
EXIT_INTERRUPTED = 130
REPEATED_SIGNAL_SECONDS = 5


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that left, as `head` does, changes neither what is stored nor the exit status."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


stdout = _Console(highlight=False, soft_wrap=True)
stderr = _Console(highlight=False, soft_wrap=True, stderr=True)


def show_json(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        stdout.on_broken_pipe()


def show(lines: Iterable[Text]) -> None:
    for line in lines:
        stdout.print(line)


def tell(message: str, style: str = "") -> None:
    """For progress and problems, which stay out of stdout."""
    from perfwatch.report.text import plain

    stderr.print(plain(message, style))


def _interrupt_on_signals() -> None:
    """The first interrupts. One that follows closely is ignored, so that finished cases get stored."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > REPEATED_SIGNAL_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the last two are how CI systems cancel
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, interrupt)


@contextmanager
def reporting_errors(as_json: bool = False) -> Iterator[None]:
    """No failure of perfwatch's own may exit with 1, which means that the code regressed."""
    _interrupt_on_signals()
    try:
        yield
        return
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        message, code = "interrupted", EXIT_INTERRUPTED
    except (PerfwatchError, OSError) as error:
        message, code = str(error), EXIT_UNJUDGED
    except Exception as error:
        traceback.print_exc()
        message, code = f"this is a bug in perfwatch: {error!r}", EXIT_UNJUDGED
    tell(f"perfwatch: {message}", "red")
    if as_json:
        show_json(json.dumps({"error": message, "results": []}))
    raise typer.Exit(code)


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    """A bar on a terminal, and a line for each step in a log."""
    from rich import progress as bars
    from rich.table import Column

    from perfwatch.report.numbers import duration
    from perfwatch.report.text import plain

    def time_left(step: "Step", since: float = 0) -> str:
        if step.seconds_left is None:
            return ""
        return f"{'at most' if step.at_most else 'about'} {duration(max(1, step.seconds_left - since))} left"

    def log(step: "Step") -> None:
        position = f"[{step.done + 1}/{step.total}] " if step.total > 1 else ""
        tell(position + ", ".join(filter(None, [step.doing, time_left(step)])), "dim")

    if not sys.stderr.isatty():
        yield log
        return

    class Countdown(bars.ProgressColumn):
        def render(self, task: bars.Task) -> Text:
            step = task.fields.get("step")
            return Text(time_left(step, time.monotonic() - task.fields["at"]) if step else "", style="dim")

    doing = bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = (bars.SpinnerColumn(), doing, bars.BarColumn(12), Countdown())
    # Redrawing seldom, because this process shares the CPU with what it measures.
    with bars.Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        expand=True,
        refresh_per_second=2,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda step: bar.update(
            task,
            description=plain(step.doing).plain,
            completed=step.done,
            total=step.total or None,
            step=step,
            at=time.monotonic(),
            refresh=True,
        )

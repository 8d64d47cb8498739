"""The parent's handle on a process that calls a case once. bench/workers/once.py is its other end."""

import fcntl
import json
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from perfwatch.bench.workers import once
from perfwatch.bench.workers.descendants import kill_descendants
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.cases import Case
from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.logs import tail
from perfwatch.measure.trials.plan import WARM_UP_LIMIT
from perfwatch.measure.workers.processes import TRIAL_VARIABLES
from perfwatch.measure.workers.wrappers import boot_command, wrapped

WORKING_TREE_ARGUMENT = "."  # of `perfwatch once`; no revision can have this name


def is_callable_once(case: Case) -> bool:
    """The others have no call to warm, or do their work in another process."""
    return case.kind == "time" and not case.command


class OneCall:
    """Sets the case up and warms it at once, and calls it after `let_go`. Whoever makes it must close it."""

    def __init__(
        self,
        side: Side,
        case: Case,
        cards: Cards | None,
        folder: Path,
        profiler: Sequence[str] = (),
        log: Path | None = None,
    ) -> None:
        """`profiler` is ncu's command, to run it under. Without a `log`, it prints where perfwatch does."""
        self._folder = folder = folder.absolute()
        self._is_closed = False
        (folder / "work").mkdir()
        order = {
            "layout": side.layout,
            "module": case.module,
            "benchmark": case.benchmark,
            "params": case.params,
            "has_cache": case.cache_key is not None,
            # ncu replays each kernel from cold caches, so it needs a case compiled, and not steady.
            "warm_up_limit": 0 if profiler else WARM_UP_LIMIT,
        }
        (folder / once.ORDER).write_text(json.dumps(order))
        python, variables = side.checkout.interpreter.path, side.checkout.variables
        command, environment = wrapped(
            python,
            [*profiler, *boot_command(python, variables, "once", str(folder))],
            variables,
            side.compile_caches(0) | TRIAL_VARIABLES | (cards.variables if cards else {}),
            folder / "work",
        )
        with ExitStack() as until_started, ExitStack() as files:
            self._order = until_started.enter_context((folder / once.ORDER).open("r+"))
            fcntl.flock(self._order, fcntl.LOCK_EX)
            output = files.enter_context(log.open("wb")) if log else None
            self._process = subprocess.Popen(
                command,
                cwd=folder / "work",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for perfwatch, which then ends things in order
            )
            until_started.pop_all()

    @property
    def is_ready(self) -> bool:
        return (self._folder / once.READY).exists()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    @property
    def problem(self) -> str | None:
        """What the case itself reported, such as "failed: …"."""
        outcome = self._folder / once.OUTCOME
        return (tail(outcome, lines=20) or None) if outcome.exists() else None

    @property
    def crash(self) -> str | None:
        """How it ended, if it did so without a report."""
        code = self._process.poll()
        if code is None or (self._folder / once.OUTCOME).exists():
            return None
        return f"exit code {code}" if code >= 0 else signal.strsignal(-code)

    def let_go(self) -> None:
        (self._folder / once.GO).touch()

    def wait(self, seconds: float | None = None) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def dismiss(self) -> None:
        """The case ends at once, and its profiler is left to report."""
        self._order.close()

    def close(self) -> None:
        if not self.has_ended:  # once it is reaped, its id may be another's
            kill_descendants({self._process.pid})
        if not self._is_closed:
            self._is_closed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self.dismiss()
        self._process.wait()

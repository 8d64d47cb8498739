"""Turns an exception in measured code into a reason that a person can act on."""

from __future__ import annotations

import signal
import traceback
from pathlib import Path

from perfwatch.bench.workers.imports import Layout, WrongTreeError

LONGEST_MESSAGE = 600


class CaseError(Exception):
    """A fault that perfwatch found in a case. The message is the whole reason."""


def describe_end(code: int) -> str:
    """Of a process, by its return code."""
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps as it ran out of memory"
    return f"exited with {code}" if code >= 0 else f"crashed ({signal.strsignal(-code)})"


def describe_exception(error: BaseException, layout: Layout) -> str:
    if isinstance(error, (CaseError, WrongTreeError)):
        return str(error)
    message = " ".join(str(error).split())
    if len(message) > LONGEST_MESSAGE:  # a child's traceback, say, whose end matters most
        message = f"{message[: LONGEST_MESSAGE // 2]} … {message[-LONGEST_MESSAGE // 2 :]}"
    reason = f"{type(error).__name__}: {message}" if message else type(error).__name__
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).is_relative_to(layout.tree) and "site-packages" not in frame.filename:
            reason += f" ({frame.filename}:{frame.lineno})"
            break
    return layout.portable(reason)

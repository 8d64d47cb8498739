"""Makes a line of a record: JSON for a collector, or text for a person."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from perfwatch.model.fields import shortened
from perfwatch.settings import Settings
from perfwatch.tracking.logs.scrubbing import message_of, scrubber, traceback_lines

LONGEST_TEXT = 4000
# What logging itself puts in a record, and uvicorn's second copy of a message. The rest came as `extra`.
_NO_FACTS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_context: ContextVar[Mapping[str, str] | None] = ContextVar("log_context", default=None)


@contextmanager
def noting(**facts: str) -> Iterator[None]:
    """Adds them to every line that this thread or task logs meanwhile."""
    before = _context.set(facts)
    try:
        yield
    finally:
        _context.reset(before)


class LineFormatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._is_text = settings.log_format == "text" or (settings.log_format is None and sys.stderr.isatty())
        self._scrub = scrubber(settings)

    def format(self, record: logging.LogRecord) -> str:
        level, event = record.levelname.lower(), self._safe(_event_of(record))
        facts = {
            name: value if isinstance(value, int | float) else self._safe(str(value))
            for name, value in {**vars(record), **(_context.get() or {})}.items()
            if name not in _NO_FACTS and value is not None
        }
        error = record.exc_info[1] if record.exc_info else None
        traceback = [f"    {self._safe(line)}" for line in traceback_lines(error)] if error else []
        if self._is_text:
            words = [self.formatTime(record, "%H:%M:%S"), f"[{level}]", event]
            words += (f"{name}={value}" for name, value in facts.items())
            return "\n".join([" ".join(words), *traceback])
        if traceback:
            facts["exception"] = "\n".join(traceback)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps({"time": time, "level": level, "logger": record.name, "event": event, **facts})

    def _safe(self, text: str) -> str:
        text = shortened(self._scrub(text), LONGEST_TEXT)
        # JSON escapes for itself. In text, a line break or a terminal's code could forge a line.
        return repr(text)[1:-1] if self._is_text and not text.isprintable() else text


def _event_of(record: logging.LogRecord) -> str:
    if not (isinstance(record.args, tuple) and record.args):
        return record.getMessage()
    told = (message_of(each) if isinstance(each, BaseException) else each for each in record.args)
    return str(record.msg) % tuple(told)

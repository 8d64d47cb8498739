"""Sends what is logged to stderr."""

import logging
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from perfwatch.settings import Settings
from perfwatch.tracking.logs.lines import LineFormatter

MOST_WAITING_LINES = 10_000
FLUSH_SECONDS = 2
_QUOTING_TARGETS = ("apprise", "urllib3")  # their warnings hold parts of a notification's URL


class Unblocking(logging.Handler):
    """Writes in a thread, and drops lines if stderr's reader has stalled, which must not stop a service."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str | None] = queue.Queue(MOST_WAITING_LINES)
        self._dropped = 0
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._dropped and not self._lines.full():
                gap = {"name": __name__, "levelname": "WARNING", "msg": f"dropped {self._dropped} lines"}
                self._lines.put_nowait(self.format(logging.makeLogRecord(gap)))
                self._dropped = 0
            self._lines.put_nowait(self.format(record))
        except Exception:  # logging's own report of it would quote the record as it is
            self._dropped += 1

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._writer.join(FLUSH_SECONDS)
        super().close()

    def _write(self) -> None:
        # Not through sys.stderr, whose lock a stalled write would hold when the interpreter wants to exit.
        with open(sys.stderr.fileno(), "w", 1, "utf-8", "backslashreplace", closefd=False) as stderr:
            while (line := self._lines.get()) is not None:
                with suppress(OSError):  # such as a full disk
                    stderr.write(f"{line}\n")


@contextmanager
def logging_to(handler: logging.Handler, settings: Settings) -> Iterator[None]:
    """The level is perfwatch's own. Libraries log only warnings: below that they quote requests and rows."""
    root, own = logging.getLogger(), logging.getLogger("perfwatch")
    handler.setFormatter(LineFormatter(settings))
    handler.addFilter(lambda record: not record.name.startswith(_QUOTING_TARGETS))
    root.addHandler(handler)
    own.setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        own.setLevel(logging.NOTSET)
        root.removeHandler(handler)
        handler.close()

"""Sends the outbox through Apprise, at least once: a crash just after sending repeats a message."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from perfwatch.errors import InvalidError
from perfwatch.model.fields import storable
from perfwatch.store import outbox
from perfwatch.store.database import Database
from perfwatch.store.outbox import Message

SEND_SECONDS = 15  # so that one slow target holds up no others for long
LEASE = timedelta(minutes=1)
FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(hours=1)
MOST_ATTEMPTS = 80  # about three days, so that an outage over a weekend loses nothing
# A project's admin is not the machine's. Other schemes, and these options, reach its files, desktop or time.
SCHEMES = ("slack", "mailto", "mailtos", "json", "jsons", "form", "forms")
_REFUSED_OPTIONS = ("template", "pgp", "wkd", "cto", "rto", "retry", "wait")
# Apprise turns an escaped <!channel> or <@user> back into a mention.
_NO_MENTIONS = str.maketrans({"<": "‹", ">": "›", "@": "@\N{WORD JOINER}"})
_logger = logging.getLogger(__name__)


def check_target(url: str) -> str:
    """Returns it without its secrets. Raises InvalidError unless messages can be sent to it."""
    import apprise  # slow to import, and seldom needed

    if len(url.split()) > 1:
        raise InvalidError("url: give one URL, with any space in it written as %20")
    try:
        parts: dict[str, Any] = apprise.plugins.url_to_dict(url) or {}
    except (ValueError, TypeError, AttributeError):  # its parsers raise what they happen to
        parts = {}
    if parts.get("schema") not in SCHEMES:
        raise InvalidError(f"url: give an Apprise URL that starts with one of {', '.join(SCHEMES)}")
    if refused := [option for option in parts.get("qsd", {}) if option.startswith(_REFUSED_OPTIONS)]:
        raise InvalidError(f"url: the option {refused[0]} is not allowed")
    if apprise.Apprise.instantiate(url) is None:
        raise InvalidError(f"url: it is not a complete {parts['schema']} URL, as Apprise defines one")
    return f"{parts['schema']}://{'' if parts['schema'] == 'slack' else parts['host']}/…"


def deliver_next(database: Database, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> bool:
    """False if no message is due."""
    with database.reading() as connection:
        if not outbox.any_due(connection, clock()):
            return False
    with database.writing() as connection:
        message = outbox.claim(connection, clock(), clock() + LEASE)
    if message is None:
        return False
    error = _send(message)
    facts = {"notification": message.id, "attempt": message.attempts}
    _logger.log(logging.WARNING if error else logging.INFO, "not sent" if error else "sent", extra=facts)
    with database.writing() as connection:
        if error is None:
            outbox.mark_sent(connection, message, clock())
        else:
            wait = min(FIRST_RETRY * 2 ** min(message.attempts - 1, 20), LONGEST_RETRY)
            outbox.mark_failed(
                connection, message, error, clock() + wait if message.attempts < MOST_ATTEMPTS else None
            )
    return True


def _send(message: Message) -> str | None:
    """What went wrong, if anything."""
    import apprise

    # Instantiated first, since Apprise would split a text into several URLs, which nobody has checked.
    sender = apprise.Apprise(apprise.Apprise.instantiate(message.url))
    title, body = message.title, message.body
    if any(service.service_name == "Slack" for service in sender):
        title, body = title.translate(_NO_MENTIONS), body.translate(_NO_MENTIONS)
    warnings: list[str] = []
    sent = sender.notify(
        body,
        title,
        body_format=apprise.NotifyFormat.TEXT,
        log_callback=lambda entry, _: warnings.append(entry.message),
        log_level=logging.WARNING,
        timeout=SEND_SECONDS,
    )
    return None if sent else storable(" ".join(warnings) or "it could not be sent", 500)

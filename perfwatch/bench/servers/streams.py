"""Reads one streamed completion: when its tokens came, how many there were, or why it failed.

The text itself is not kept.
"""

from __future__ import annotations

import json
import re
from typing import Any

from perfwatch.bench.servers.arrivals import is_whole
from perfwatch.bench.servers.framing import FramingError, HttpReply
from perfwatch.bench.servers.prompts import without_quotations

LONGEST_EVENT = 2**20
_LINE_END = re.compile(rb"\r?\n")
_OUTPUTS = ("content", "reasoning_content", "reasoning", "tool_calls")
_BAD_ENDS = ("abort", "error", "cancelled")


class Stream:
    """Once it `has_ended`, it has either a `failure` or `chunk_times`."""

    def __init__(self) -> None:
        self.has_ended = False
        self.failure: str | None = None
        self.output_tokens: int | None = None  # by the server's own count
        self.prompt_tokens: int | None = None
        self._reply = HttpReply()
        self._pending = self._refusal = b""
        self._data: list[bytes] = []
        self._is_error_event = self._has_finished = False
        self._chunks: list[tuple[float, bool]] = []  # when, and whether it had text
        self._has_opened = False
        self._finished_at: float | None = None

    @property
    def status(self) -> int | None:
        return self._reply.status

    @property
    def chunk_times(self) -> list[float]:
        """An empty chunk may be a special token, or part of a character. The server's count tells."""
        chunks, tokens = self._chunks, self.output_tokens or 0
        first_text = next((place for place, (_, has_text) in enumerate(chunks) if has_text), 0)
        # Room is not enough before the first text: it may be left by chunks that carry several tokens.
        if tokens - len(chunks) not in (0, 1):  # the last may have come with the finish
            chunks = chunks[first_text:]
        times = [moment for moment, has_text in chunks if has_text or len(chunks) <= tokens]
        return times or ([self._finished_at] if tokens and self._finished_at is not None else [])

    def feed(self, moment: float, data: bytes) -> None:
        """No data means that the server has closed the connection."""
        if self.has_ended:
            return
        try:
            body = self._reply.feed(data)
        except FramingError:
            self.fail("the reply is not valid HTTP")
            return
        is_over = self._reply.is_complete or not data
        if self.status == 200:
            self._take_lines(moment, body + b"\n\n" * (is_over and self._reply.may_end_here))
        else:
            self._refusal += body[: LONGEST_EVENT - len(self._refusal)]
        if is_over and not self.has_ended:
            self.has_ended, self.failure = True, self._fault()

    def fail(self, reason: str) -> None:
        if not self.has_ended:
            self.has_ended, self.failure = True, reason

    def _fault(self) -> str | None:
        if self.status is None:
            return "the connection was closed without a reply"
        if self.status != 200:
            return _with_complaint(f"HTTP {self.status}", _parsed(self._refusal))
        if not self.chunk_times:
            return "the reply streamed no text"
        if not (self._has_finished and self._reply.may_end_here):
            return "the stream was cut short"
        return "the server counted no tokens" if self.output_tokens == 0 else None

    def _take_lines(self, moment: float, body: bytes) -> None:
        *lines, self._pending = _LINE_END.split(self._pending + body)
        for line in lines:
            name, _, value = line.partition(b":")
            if name in (b"data", b"error"):  # llama.cpp has sent a field of that name
                self._data.append(value.strip())
            self._is_error_event |= name == b"error" or (name == b"event" and value.strip() == b"error")
            if not line and not self.has_ended:
                self._take_event(moment, b"\n".join(self._data))
                self._data.clear()
        if len(self._pending) + sum(map(len, self._data)) > LONGEST_EVENT:
            self.fail("an event of the stream is too long")

    def _take_event(self, moment: float, data: bytes) -> None:
        if data in (b"", b"[DONE]") and not self._is_error_event:
            self._has_finished |= bool(data)
            return
        event = _parsed(data)
        if self._is_error_event or event.get("error") or event.get("object") == "error":
            self.fail(_with_complaint("an error in mid-stream", event))
            return
        try:
            self._take_chunk(moment, event)
        except (AttributeError, KeyError, TypeError):
            self.fail("an event of the stream cannot be read")

    def _take_chunk(self, moment: float, event: dict[str, Any]) -> None:
        usage = event.get("usage") or {}
        if is_whole(usage.get("completion_tokens"), least=0):
            self.output_tokens = usage["completion_tokens"]
        if is_whole(usage.get("prompt_tokens"), least=1):
            self.prompt_tokens = usage["prompt_tokens"]
        for choice in (event.get("choices") or ()) if usage else event["choices"]:
            delta, end = choice.get("delta") or {}, choice.get("finish_reason")
            has_text = bool(choice.get("text") or any(map(delta.get, _OUTPUTS)))
            if has_text or (self._has_opened and not end and not self._has_finished):
                self._chunks.append((moment, has_text))
            self._has_opened = True
            if end and not self._has_finished:
                self._finished_at = moment
            if end in _BAD_ENDS:
                self.fail(f"the server ended it with {end!r}")
            self._has_finished |= bool(end)


def _parsed(data: bytes) -> dict[str, Any]:
    try:
        value = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _with_complaint(failure: str, document: dict[str, Any]) -> str:
    """OpenAI's form is {"error": {"message": …}}. Servers also give it flat, or as FastAPI's `detail`."""
    error = document.get("error") or document
    message = (error.get("message") or error.get("detail")) if isinstance(error, dict) else error
    complaint = without_quotations(message) if isinstance(message, str) else ""
    return f"{failure} ({complaint})" if complaint else failure

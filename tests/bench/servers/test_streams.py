"""A streamed completion is read alike however it is framed and cut, and whatever goes wrong has a reason."""

import json
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.bench.servers.streams import LONGEST_EVENT, Stream

OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
END = {"choices": [{"text": "", "finish_reason": "length"}]}


def text(piece):
    return {"choices": [{"text": piece, "finish_reason": None}]}


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def usage(tokens):
    return {"choices": [], "usage": {"completion_tokens": tokens, "prompt_tokens": 7}}


def event(content, newline=b"\n"):
    if isinstance(content, bytes):
        return content + newline * 2
    return b"data: " + json.dumps(content, ensure_ascii=False).encode() + newline * 2


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def fed(*pieces):
    """Piece n arrives at n seconds, and then the connection is closed."""
    stream = Stream()
    for moment, piece in enumerate([*pieces, b""]):
        stream.feed(moment, piece)
    assert stream.has_ended
    return stream


def streamed(*events):
    return fed(OK + b"\r\n", *map(event, events))


@given(
    texts=st.lists(st.text(min_size=1, max_size=6), min_size=1, max_size=6),
    extra_tokens=st.integers(0, 9),
    newline=st.sampled_from([b"\n", b"\r\n"]),
    framing=st.sampled_from(["chunked", "length", "closing"]),
    chance=st.integers().map(random.Random),
)
def test_a_token_arrives_with_the_last_byte_of_its_event(texts, extra_tokens, newline, framing, chance):
    contents = [
        b": ping",
        text(""),
        *map(text, texts),
        END,
        usage(len(texts) + extra_tokens),
        b"data: [DONE]",
    ]
    events = [event(content, newline) for content in contents]
    body = b"".join(events)
    wire = (
        OK
        + {
            "chunked": b"transfer-encoding: Chunked\r\n\r\n",
            "length": b"Content-Length: %d\r\n\r\n" % len(body),
            "closing": b"\r\n",
        }[framing]
    )
    places = []  # of each of the body's bytes on the wire
    while len(places) < len(body):
        part = body[len(places) : len(places) + chance.randint(1, 90)]
        wire += b"%X;name=value\r\n" % len(part) if framing == "chunked" else b""
        places += range(len(wire), len(wire) + len(part))
        wire += part + b"\r\n" * (framing == "chunked")
    wire += b"0\r\n\r\n" * (framing == "chunked")
    cuts = [0, *sorted(chance.sample(range(1, len(wire)), chance.randint(0, 40))), len(wire)]

    stream = fed(*(wire[start:end] for start, end in pairwise(cuts)))

    last_bytes = [places[len(b"".join(events[: 3 + number])) - 1] for number in range(len(texts))]
    assert stream.chunk_times == [sum(cut <= place for cut in cuts) - 1 for place in last_bytes]
    assert (stream.failure, stream.output_tokens, stream.prompt_tokens) == (
        None,
        len(texts) + extra_tokens,
        7,
    )


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(["", "x", "length"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                ["choices", "usage", "text", "delta", "finish_reason", "completion_tokens", "error"]
            ),
            inner,
        )
    ),
    max_leaves=8,
)


@given(
    st.lists(JSON | st.binary(max_size=20), max_size=4),
    st.sampled_from([b"", b"Transfer-Encoding: chunked\r\n"]),
)
def test_nothing_that_a_server_sends_raises(events, header):
    stream = fed(OK + header + b"\r\n", *map(event, events))
    assert stream.failure or stream.chunk_times


def test_a_chats_role_is_no_token_and_its_reasoning_is():
    role, end = delta(role="assistant", content=None), {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    stream = streamed(role, delta(reasoning_content="hm"), delta(content="so"), end, usage(2))
    assert (stream.failure, stream.chunk_times) == (None, [2, 3])


@pytest.mark.parametrize(("tokens", "times"), [(3, [2, 3, 4]), (2, [2, 4])])
def test_a_later_empty_chunk_is_a_token_only_if_the_server_counted_it(tokens, times):
    assert streamed(text(""), text("a"), text(""), text("b"), END, usage(tokens)).chunk_times == times


@pytest.mark.parametrize(
    ("texts", "tokens", "times"),
    [
        ([], 1, [1]),  # its only token came with the finish
        (["", "", ""], 4, [2, 3]),
        (["", "", "", "a"], 4, [2, 3, 4]),
        (["", "", "", "abc", "def"], 6, [4, 5]),  # chunks of several tokens leave room for what is none
    ],
)
def test_tokens_that_have_no_text_are_served_like_any(texts, tokens, times):
    stream = streamed(*map(text, texts), END, usage(tokens))
    assert (stream.failure, stream.chunk_times) == (None, times)


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ({"error": {"message": "Out of blocks", "code": 500}}, "an error in mid-stream (Out of blocks)"),
        ({"object": "error", "message": "Aborted"}, "an error in mid-stream (Aborted)"),
        (
            {"error": "Failed to parse input at pos 0: zebra"},
            "an error in mid-stream (Failed to parse input at pos 0)",
        ),
        (b'error: {"message": "Context is full"}', "an error in mid-stream (Context is full)"),
        (b"event: error\ndata: oops", "an error in mid-stream"),
        (b'data: {"error": "a "quote""}', "an event of the stream cannot be read"),
        ({"choices": [{"text": "", "finish_reason": "abort"}]}, "the server ended it with 'abort'"),
        (usage(0), "the server counted no tokens"),
        (b"data: " + b"x" * LONGEST_EVENT + b"\ndata: x\n:", "an event of the stream cannot be read"),
    ],
    ids=range(9),
)
def test_a_stream_that_goes_wrong_fails_though_it_ends_in_done(last, reason):
    assert streamed(text("a"), last, b"data: [DONE]").failure == reason


@pytest.mark.parametrize(
    ("pieces", "reason"),
    [
        ([], "the connection was closed without a reply"),
        ([b"SSH-2.0\r\n\r\n"], "the reply is not valid HTTP"),
        ([OK, b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"], "the reply is not valid HTTP"),
        ([OK, b"\r\n", event(text("a")), event(usage(1))], "the stream was cut short"),
        (
            [OK, b"Transfer-Encoding: chunked\r\n\r\n", chunk(event(text("a")) + event(END))],
            "the stream was cut short",
        ),
        ([OK, b"\r\n", json.dumps(text("not streamed")).encode()], "the reply streamed no text"),
        ([OK, b"\r\n", b"x" * (LONGEST_EVENT + 1)], "an event of the stream is too long"),
        (
            [b'HTTP/1.1 400 Bad\r\n\r\n{"detail": "The model\'s limit is 9, not \'the of\'"}'],
            "HTTP 400 (The model's limit is 9, not)",
        ),
        ([b"HTTP/1.1 502 Bad\r\nContent-Length: 6\r\n\r\n<html>"], "HTTP 502"),
    ],
    ids=range(9),
)
def test_a_reply_that_is_no_whole_stream_fails(pieces, reason):
    assert fed(*pieces).failure == reason

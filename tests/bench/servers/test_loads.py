import re

import pytest

from perfwatch import bench
from perfwatch.bench.servers.prompts import COUNTED_WORDS, WORDS, Prompts, without_quotations

SIZES = {"requests": 4, "prompt_tokens": 8, "output_tokens": 2}
TRACE = [bench.Arrival(7.5, 3, 4), bench.Arrival(7, 1, 2), bench.Arrival(9, 5, 6)]
COMMAND = ["serve", "--port={port}"]


def test_a_concurrency_sends_at_once_and_a_rate_spreads_the_same_requests():
    sizes = SIZES | {"requests": 400, "prompt_tokens": (4, 64)}
    closed, paced = (bench.Load(**sizes, **how).arrivals() for how in ({"concurrency": 2}, {"rate": 100}))
    assert [each.prompt_tokens for each in closed] == [each.prompt_tokens for each in paced]
    assert {(each.seconds, each.output_tokens) for each in closed} == {(0, 2)}
    assert paced[-1].seconds == pytest.approx(4, rel=0.15)


def test_warming_up_keeps_the_loads_pace_but_not_its_long_pauses():
    wave = bench.Load(trace=TRACE, warm_up=4).warm_up_arrivals()
    assert [(each.seconds, each.prompt_tokens) for each in wave] == [(0, 1), (0.5, 3), (1.5, 5), (2, 1)]
    assert [each.seconds for each in bench.Load(**SIZES, concurrency=3).warm_up_arrivals()] == [0] * 3


def test_a_trace_is_put_in_order_from_zero_and_can_be_cut():
    assert bench.Load(trace=TRACE, requests=2).arrivals() == [
        bench.Arrival(0, 1, 2),
        bench.Arrival(0.5, 3, 4),
    ]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (SIZES, "needs a concurrency, a rate or a trace"),
        ({"concurrency": 1}, "needs requests, prompt_tokens and output_tokens"),
        (SIZES | {"concurrency": 0}, "concurrency must be a whole number from 1"),
        (SIZES | {"concurrency": 64}, "4 requests never reach a concurrency of 64"),
        (SIZES | {"rate": 0}, "rate must be a number of requests a second"),
        (SIZES | {"rate": 1, "output_tokens": 2.5}, "output_tokens must be a whole number from 1, or"),
        (SIZES | {"rate": 1, "prompt_tokens": (9, 2)}, "prompt_tokens must be (shortest, longest)"),
        (SIZES | {"rate": 1, "prompt_tokens": 10**8}, "100,000,000 is the most"),
        ({"trace": TRACE, "rate": 1}, "a trace has its own times"),
        ({"trace": "trace.csv"}, "as bench.read_trace gives"),
        ({"trace": TRACE, "api": "responses"}, "api must be 'completions' or 'chat'"),
        ({"trace": TRACE, "body": {"stream": False}}, "body cannot set stream"),
        ({"trace": TRACE, "body": {"stop": {1}}}, "a dict that JSON can hold"),
        ({"trace": TRACE, "calls": None}, "calls must be a whole number"),
        ({"trace": TRACE, "silence": 0}, "silence must be a number of seconds"),
    ],
)
def test_a_bad_load_says_what_is_wrong(options, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        bench.Load(**options)


@pytest.mark.parametrize(
    ("command", "options", "complaint"),
    [
        ("serve --port {port}", {}, "must be a list of words"),
        (["serve", "--port", 8000], {}, "must tell the server its port"),
        (COMMAND, {"env": {"A": None}}, "env must map names to text"),
        (COMMAND, {"health": "http://host/health"}, "health must be a route"),
        (COMMAND, {"gate": ["speed"]}, "gate must be a list from throughput"),
        (COMMAND, {"start_timeout": "1m"}, "start_timeout must be a number of seconds"),
        (COMMAND, {"concurrency": 4}, "unknown option 'concurrency'"),
    ],
)
def test_a_bad_server_is_refused_at_its_decorator(command, options, complaint):
    with pytest.raises((ValueError, TypeError), match=re.escape(complaint)):
        bench.server(command, **options)


def test_outside_perfwatch_a_servers_benchmark_is_a_skip_and_starts_nothing():
    track_serve = bench.server(lambda: pytest.fail("asked"))(lambda: pytest.fail("called"))
    assert str(track_serve()) == "nan"


def test_prompts_have_their_length_repeat_by_name_and_open_differently():
    prompts, again, other = Prompts("case"), Prompts("case"), Prompts("other")
    sent = [prompts.next(12).split() for _ in range(3000)]
    assert {len(words) for words in sent} == {12}
    assert sent[:5] == [again.next(12).split() for _ in range(5)]
    assert len({words[0] for words in sent[: len(WORDS)]}) == len(WORDS)
    assert len({tuple(words[:2]) for words in sent}) == len(sent)
    everything = [*sent, *(other.next(12).split() for _ in range(3000))]
    assert len({tuple(words[:COUNTED_WORDS]) for words in everything}) == len(everything)
    assert len(prompts.next(1).split()) == 1


def test_a_complaint_loses_a_prompt_that_it_does_not_even_quote():
    assert without_quotations(f"Cannot tokenise {Prompts('a').next(30)} today") == "Cannot tokenise … today"


def test_a_complaint_keeps_cudas_own_words():
    assert without_quotations("CUDA error: out of memory: zebra") == "CUDA error: out of memory"

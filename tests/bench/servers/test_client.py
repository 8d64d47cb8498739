"""The client against a real socket on loopback."""

import json
import socket
import threading
import time
from statistics import median

import pytest

from perfwatch.bench.servers import client
from tests.fixtures import stand_in_server
from tests.fixtures.broadcast import stamping_delays


@pytest.fixture
def serving():
    servers = []

    def start(*flags):
        servers.append(stand_in_server.Server(["--port=0", *flags]))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return servers[-1].server_address[1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def requests(port, *dues, tokens=2, prompt="a"):
    body = json.dumps({"prompt": prompt, "max_tokens": tokens}).encode()
    return [client.post(port, "/v1/completions", body, due) for due in dues]


def test_times_stay_true_with_hundreds_of_streams():
    delays = stamping_delays(streams=300, tokens=20)
    assert min(delays) > 0
    assert median(delays) < 0.02  # far less where it has a core to itself


def test_no_more_are_open_than_the_concurrency_and_waiting_for_it_is_no_latency(serving):
    port = serving("--prefill=0.05")
    exchanges = client.send_all(port, requests(port, *[0] * 6), 2, is_paced=False, silence=60).exchanges
    spans = [(each.arrival, each.stream.chunk_times[-1]) for each in exchanges]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 2
    assert spans[-1][0] - spans[0][0] >= 0.1


def test_a_paced_request_is_sent_when_due_and_its_wait_behind_the_limit_counts(serving):
    port = serving("--prefill=0.1")
    call = client.send_all(port, requests(port, 0, 0.01, 0.4), 1, is_paced=True, silence=60)
    assert [each.arrival - call.started for each in call.exchanges] == pytest.approx([0, 0.01, 0.4], abs=1e-6)
    _, queued, late = (each.stream.chunk_times[0] - each.arrival for each in call.exchanges)
    assert queued >= 0.19
    assert late >= 0.1


def test_a_long_prompt_is_sent_whole_and_a_silent_request_fails_alone(serving):
    port = serving("--on", "9", "hangs")
    exchanges = [*requests(port, 0, tokens=9), *requests(port, 0, prompt="a " * 3_000_000)]
    started = time.monotonic()
    client.send_all(port, exchanges, None, is_paced=False, silence=1.5)
    assert [each.stream.failure for each in exchanges] == ["the server sent nothing for 1.5 s", None]
    assert exchanges[1].stream.prompt_tokens == 3_000_000
    assert time.monotonic() - started < 60


def test_a_closed_port_fails_the_request():
    with socket.socket() as bound:
        bound.bind((client.HOST, 0))
        port = bound.getsockname()[1]
        (exchange,) = client.send_all(port, requests(port, 0), 1, is_paced=False, silence=60).exchanges
    assert exchange.stream.failure == "connection refused"

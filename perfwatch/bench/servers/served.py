"""One case on a running server: its warm-up, its calls, and what each call came to."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from perfwatch.bench.failures import CaseError
from perfwatch.bench.servers import client
from perfwatch.bench.servers.arrivals import Arrival
from perfwatch.bench.servers.hosting import HostedServer
from perfwatch.bench.servers.launch import Launch
from perfwatch.bench.servers.loads import FEW_REQUESTS, ROUTES, Load
from perfwatch.bench.servers.prompts import Prompts
from perfwatch.bench.servers.responses import Response, Slo, serving_values
from perfwatch.bench.servers.streams import Stream
from perfwatch.bench.workers.asv_adapter import SkippedError
from perfwatch.bench.workers.trial import Trial

# Every request makes the tokens that it asks for, and the server counts them.
DEFAULT_BODY = {"temperature": 0, "ignore_eos": True, "stream_options": {"include_usage": True}}
PROBE = "Say hello"  # not one of a case's prompts, which would then depend on how often it is sent
REFUSALS = (400, 404, 422)
NO_USAGE = "the server does not count its tokens (`usage`), and chunks are not tokens"
FAILURES_NAMED = 3


class ServerTrial(Trial):
    def prepare(self, verify: bool) -> dict[str, Any]:
        super().prepare(verify)
        load = self.benchmark.run()
        if not isinstance(load, Load):
            raise CaseError(f"a server's benchmark must return a bench.Load(...), not {load!r:.60}")
        self._load, self._arrivals = load, load.arrivals()
        due_seconds = max(each.seconds for each in (*self._arrivals, *load.warm_up_arrivals()))
        return {"calls": load.calls, "is_paced": load.is_paced, "due_seconds": due_seconds}

    @property
    def launch(self) -> Launch:
        assert self.declared.server is not None
        return self.declared.server.launch(self.benchmark.case_parameters)

    def warm_up(self, server: HostedServer, name: str, is_short: bool) -> dict[str, Any]:
        """`is_short` cuts every later call down to what a profiler's trace can hold."""
        self._server, self._prompts, load = server, Prompts(name), self._load
        answer = self._first_answer()
        if not answer.failure and answer.output_tokens is None:
            return {"unavailable": NO_USAGE}
        if (wave := load.warm_up_arrivals()) and _failures(self._send(wave)):
            server.check_alive()
        if is_short:
            self._arrivals = self._arrivals[: max(load.one_wave, FEW_REQUESTS)]
        return {"is_cut": len(self._arrivals) < len(load.arrivals())}

    def sample(self, number: int, count: int) -> dict[str, Any]:
        raise SkippedError("a server cannot take turns with other processes")

    def call(self) -> dict[str, Any]:
        call = self._send(self._arrivals)
        served = self._served(call)
        if not all(each.stream.output_tokens for each in served):
            return {"unavailable": NO_USAGE}
        responses = [Response(e.arrival, e.stream.chunk_times, e.stream.output_tokens or 0) for e in served]
        prompts = [each.stream.prompt_tokens for each in served if each.stream.prompt_tokens]
        return {
            "started": call.started,
            "ended": call.ended,
            "sent": len(call.exchanges),
            "served": len(served),
            "tokens": sum(each.output_tokens for each in responses),
            "prompt_tokens": fmean(prompts) if prompts else None,
            "failures": dict(_failures(call).most_common(FAILURES_NAMED)),
            "latencies": serving_values(responses, self.declared.slo or Slo(), call.ended - call.started),
            "reading_share": call.reading_share,
        }

    def profiled_call(self, traces: str) -> dict[str, Any]:
        """The parent limits the time, which writing a trace takes plenty of."""
        self._tell_profiler("/start_profile", json.dumps({"output_dir": traces}).encode())
        reply = self.call()
        self._tell_profiler("/stop_profile", None)
        return reply

    def _tell_profiler(self, route: str, body: bytes | None) -> None:
        status = self._server.ask("POST", route, body, timeout=None)[0]
        if status in (404, 405, 501):
            raise CaseError(f"the server has no profiler: it has no route {route}")
        if status != 200:
            self._server.check_alive()
            raise CaseError(f"the server answered {route} with {f'HTTP {status}' if status else 'nothing'}")

    def _first_answer(self) -> Stream:
        """Settles a request's fields: some servers want a model's name, and some refuse `ignore_eos`."""
        defaults = {**DEFAULT_BODY, "model": None}
        named = {**defaults, "model": self._server.listed_model()}
        tokens = max(2, self._load.body.get("min_tokens") or 0)  # vLLM refuses to make fewer
        for fields in (defaults, named, {**defaults, "ignore_eos": None}, {**named, "ignore_eos": None}):
            self._body = {**fields, **self._load.body}
            probe = client.post(self._server.port, ROUTES[self._load.api], self._request(PROBE, tokens))
            client.send_all(self._server.port, [probe], 1, False, self._load.silence)
            if probe.stream.status not in REFUSALS:
                return probe.stream
        raise CaseError(f"the server refuses requests to {ROUTES[self._load.api]}: {probe.stream.failure}")

    def _send(self, arrivals: Sequence[Arrival]) -> client.Call:
        load, port = self._load, self._server.port
        bodies = (self._request(self._prompts.next(a.prompt_tokens), a.output_tokens) for a in arrivals)
        exchanges = [
            client.post(port, ROUTES[load.api], body, a.seconds) for body, a in zip(bodies, arrivals)
        ]
        return client.send_all(port, exchanges, load.concurrency, load.is_paced, load.silence)

    def _request(self, prompt: str, tokens: int) -> bytes:
        is_chat = self._load.api == "chat"
        fields: dict[str, Any] = (
            {"messages": [{"role": "user", "content": prompt}]} if is_chat else {"prompt": prompt}
        )
        fields |= {name: value for name, value in self._body.items() if value is not None}
        return json.dumps({**fields, "max_tokens": tokens, "stream": True}).encode()

    def _served(self, call: client.Call) -> list[client.Exchange]:
        served = [each for each in call.exchanges if not each.stream.failure]
        if len(served) < len(call.exchanges):
            self._server.check_alive()
        if not served:
            raise CaseError(f"every request failed: {_failures(call).most_common(1)[0][0]}")
        return served


def _failures(call: client.Call) -> Counter[str]:
    return Counter(each.stream.failure for each in call.exchanges if each.stream.failure)

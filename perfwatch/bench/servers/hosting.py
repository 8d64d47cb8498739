"""Starts a server's process, and asks after its health. The parent ends it."""

from __future__ import annotations

import http.client
import importlib.util
import json
import os
import re
import resource
import socket
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

from perfwatch.bench.declare import IN_TRIAL_VARIABLE
from perfwatch.bench.failures import CaseError, describe_end
from perfwatch.bench.servers.client import HOST
from perfwatch.bench.servers.launch import CACHE, PORT, TRACES, Launch
from perfwatch.bench.workers.descendants import adopt_orphans
from perfwatch.bench.workers.imports import Layout, WrongTreeError
from perfwatch.bench.workers.wrapping import with_arguments

POLL_SECONDS = 0.01
LONGEST_POLL_SECONDS = 0.25
HEALTH_TIMEOUT = 30  # SGLang's route may generate a token
EXIT_SECONDS = 0.5  # between a server's last connection breaking and its process ending
LONGEST_ANSWER = 2**20
# The fork server kills a worker's descendants. Should the worker be killed first, they are no longer that.
GUARD = 'read -r _; kill -s KILL -- "-$0"'
# Older vLLM has its routes only with the first. Stacks and shapes make SGLang's traces many times larger.
PROFILING_VARIABLES = {
    "VLLM_TORCH_PROFILER_DIR": TRACES,
    "SGLANG_TORCH_PROFILER_DIR": TRACES,
    "SGLANG_PROFILE_WITH_STACK": "false",
    "SGLANG_PROFILE_RECORD_SHAPES": "false",
}


class HostedServer:
    """Returns once it is healthy; the parent decides how long that may take. A worker has at most one."""

    def __init__(self, launch: Launch, layout: Layout, folder: Path, log: Path, traces: str | None) -> None:
        self._health, self.port = launch.health, _free_port()
        places = {PORT: str(self.port), CACHE: str(folder), TRACES: traces or str(folder)}

        def filled(text: str) -> str:
            return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

        words = with_arguments([filled(word) for word in launch.command + (launch.profile if traces else [])])
        declared = {**(PROFILING_VARIABLES if traces else {}), **launch.env}
        variables = {name: value for name, value in os.environ.items() if name != IN_TRIAL_VARIABLE}
        variables |= {name: filled(value) for name, value in declared.items()} | {"PWD": str(layout.tree)}
        _refuse_installed_copy(words, layout)
        adopt_orphans()
        started = time.monotonic()
        with log.open("ab") as output:
            try:
                self._process = subprocess.Popen(
                    words,
                    cwd=layout.tree,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,  # the worker's group is suspended between its steps
                )
            except OSError as error:
                raise CaseError(f"{words[0]} cannot be started: {error.strerror}") from None
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", GUARD, str(self._process.pid)], stdin=subprocess.PIPE, start_new_session=True
        )
        _allow_many_connections()
        while (status := self._health_status()) != 200:
            if (code := self._process.poll()) is not None:
                advice = "; it must stay in the foreground" * (code == 0)
                raise CaseError(f"the server {describe_end(code)} before {self._health} answered{advice}")
            # A route may appear only once the model has loaded, even between these two requests.
            if status == 404 and self.listed_model() and self._health_status() == 404:
                raise CaseError(f'the server has no route {self._health}; set health, as to "/v1/models"')
            time.sleep(min(max(POLL_SECONDS, (time.monotonic() - started) / 200), LONGEST_POLL_SECONDS))
        self.startup_seconds = time.monotonic() - started

    def ask(self, method: str, route: str, body: bytes | None, timeout: float | None) -> tuple[int, bytes]:
        """The status is 0 if there was no answer."""
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=timeout)) as connection:
            try:
                connection.request(method, route, body, {"Content-Type": "application/json"} if body else {})
                answer = connection.getresponse()
                return answer.status, answer.read(LONGEST_ANSWER)
            except (OSError, http.client.HTTPException):
                return 0, b""

    def listed_model(self) -> str | None:
        _, listing = self.ask("GET", "/v1/models", None, HEALTH_TIMEOUT)
        try:
            return str(json.loads(listing)["data"][0]["id"])
        except (ValueError, LookupError, TypeError):
            return None

    def check_alive(self) -> None:
        """After requests have failed: a server that has broken down is worse than its count of them."""
        if self._health_status() == 200:
            return
        try:
            raise CaseError(f"the server {describe_end(self._process.wait(EXIT_SECONDS))}")
        except subprocess.TimeoutExpired:
            raise CaseError(f"the server broke down: {self._health} no longer answers") from None

    def _health_status(self) -> int:
        return self.ask("GET", self._health, None, HEALTH_TIMEOUT)[0]


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def _allow_many_connections() -> None:
    """Once the server has started, so that it keeps the limit that it would have had."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _refuse_installed_copy(words: list[str], layout: Layout) -> None:
    """What a server imports cannot be audited, but its command names the package, as in `-m sglang.x`."""
    modules = [module for flag, module in zip(words, words[1:]) if flag == "-m"]
    for name in {Path(words[0]).name, *(module.partition(".")[0] for module in modules[:1])}:
        spec = importlib.util.find_spec(name) if name in layout.off_path else None
        if spec and spec.origin and not Path(spec.origin).is_relative_to(layout.tree):
            raise WrongTreeError(
                f"the server would import {name} from {spec.origin}, which is not this side's tree. "
                f'To measure the tree\'s own, set paths = ["{layout.off_path[name]}"]; '
                'to measure that one, set paths = ["."]'
            )

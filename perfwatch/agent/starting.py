"""Sets an agent up, and turns signals into draining."""

import math
import os
import re
import shlex
import shutil
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from perfwatch.agent.attempt import Station
from perfwatch.agent.credentials import seal_process
from perfwatch.agent.devices import Rack
from perfwatch.agent.inspection import Inspector
from perfwatch.agent.loop import Loop, Until
from perfwatch.agent.service import Service
from perfwatch.agent.workspace import open_workspace
from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.interpreter import inherited_variables
from perfwatch.model.agent import Registration
from perfwatch.model.fields import Name
from perfwatch.model.project import Holder
from perfwatch.settings import Settings
from perfwatch.tracking.archive import ServerArchive
from perfwatch.tracking.client import Client
from perfwatch.tracking.clone import credential_settings
from perfwatch.tracking.operations.agents import register_agent

REPEATED_SIGNAL_SECONDS = 0.5  # a scheduler may signal the group, and a shell pass the same signal on


class AgentOptions(BaseModel):
    project: Name | None = None
    name: Name | None = None
    testbed: Name | None = Field(default=None, pattern=r"\S")
    isolate: str = ""
    cache_gb: float = Field(default=100, ge=0)
    drain_seconds: float = Field(default=math.inf, ge=0)


class Drain:
    """The first signal lets the job in hand end. A second one, or the time running out, gives it back."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._since, self._deadline = seconds, math.inf, math.inf
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) is not signal.SIG_IGN:
                signal.signal(ending, self._on_signal)

    def has_begun(self) -> bool:
        return self._since < math.inf

    def is_over(self) -> bool:
        return time.monotonic() >= self._deadline

    def _on_signal(self, *_: object) -> None:
        now = time.monotonic()
        if not self.has_begun():
            self._since, self._deadline = now, now + self._seconds
            # Not through the console, whose lock the interrupted code may hold.
            with suppress(OSError):
                os.write(2, b"Stopping once the job in hand is done. A second signal gives it back.\n")
        elif now - self._since > REPEATED_SIGNAL_SECONDS:
            self._deadline = now


def run_agent(settings: Settings, options: AgentOptions, until: Until, tell: Callable[[str], None]) -> None:
    """A service that cannot be reached at the start is an error, since its URL may be wrong."""
    seal_process()
    tell = _undeterred(tell)
    if settings.server is None:
        raise PerfwatchError("say where the service is, with --server or PERFWATCH_SERVER")
    if settings.token is None:
        raise PerfwatchError(
            "set PERFWATCH_TOKEN; `perfwatch token create --project NAME --scope agent` makes one"
        )
    wrapper, token = _wrapper(options.isolate), settings.token.get_secret_value().strip()
    credential_settings(settings.git_credentials)
    client = Client(settings.server, token, name=re.sub(r"//[^/]*@", "//", settings.server))
    service = Service(
        ServerArchive(client), options.project or client.request("GET", "token", Holder).project
    )
    rack = Rack.detect(inherited_variables(), settings.lock_dir)
    with open_workspace(settings.cache_dir, settings.server.rstrip("/"), token) as workspace:
        registration = Registration(
            name=options.name
            or socket.gethostname() + (f"-{workspace.number}" if workspace.number > 1 else ""),
            testbed=rack.testbed.model_copy(update={"name": options.testbed and options.testbed.strip()}),
            devices=rack.ids,
            isolated=bool(wrapper),
        )
        agent = service.call(register_agent, registration)
        takes = ", ".join(agent.takes).replace("_", " ")
        tell(f"{agent.name} measures {service.project} on {agent.testbed}. It takes: {takes}.")
        drain, inspector = Drain(options.drain_seconds), Inspector(rack, service, agent.id)
        station = Station(rack, inspector, workspace, settings, wrapper, drain.has_begun, drain.is_over)
        Loop(service, agent.id, station, options.cache_gb * 1e9, tell).run(until)


def _undeterred(tell: Callable[[str], None]) -> Callable[[str], None]:
    """A log on a full disk is no reason to give up a job."""

    def try_to_tell(message: str) -> None:
        with suppress(OSError):
            tell(message)

    return try_to_tell


def _wrapper(typed: str) -> list[str]:
    try:
        words = shlex.split(typed)
    except ValueError as error:
        raise PerfwatchError(f"--isolate: {str(error).lower()}") from None
    if not words:
        return []
    if (program := shutil.which(words[0])) is None:
        raise PerfwatchError(f"--isolate: there is no program {words[0]!r}")
    return [str(Path(program).absolute()), *words[1:]]  # it starts in the job's folder

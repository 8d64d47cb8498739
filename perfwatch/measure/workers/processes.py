"""The parent's handles on fork servers and their workers."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any, Literal

import psutil

from perfwatch.bench.declare import IN_TRIAL_VARIABLE
from perfwatch.bench.workers.channel import Channel
from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.sides import Side
from perfwatch.measure.logs import tail
from perfwatch.measure.workers.rendezvous import Rendezvous, ask_for_senders, sender_of_greeting
from perfwatch.measure.workers.wrappers import WRAPPER_VARIABLE, boot_command, wrapped
from perfwatch.model.run import Role

TRIAL_VARIABLES = {IN_TRIAL_VARIABLE: "1", "PYTHONUNBUFFERED": "1"}
SERVER_TIMEOUT = 600
LIVENESS_INTERVAL = 0.25
MOST_TIMEOUTS_COMPILING = 30

Cause = Literal["skip", "exception", "timeout", "killed", "crash"]


class TrialError(Exception):
    """Measured code did not get through a step."""

    def __init__(self, role: Role, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.role, self.cause, self.reason = role, cause, reason

    @property
    def lacked_memory(self) -> bool:
        return self.cause == "killed" or bool(re.search("out of memory|MemoryError", self.reason, re.I))


class ForkServer:
    def __init__(
        self, python: str, variables: Mapping[str, str], preload: tuple[str, ...], log: Path
    ) -> None:
        ours, theirs = socket.socketpair()
        self._rendezvous = Rendezvous(log.parent) if WRAPPER_VARIABLE in variables else None
        contact = self._rendezvous.name if self._rendezvous else str(theirs.fileno())
        boot = boot_command(python, variables, "server", contact, *preload)
        command, environment = wrapped(python, boot, variables, TRIAL_VARIABLES, log.parent)
        with theirs, log.open("ab") as output:
            self._process = subprocess.Popen(
                command,
                cwd=log.parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[] if self._rendezvous else [theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for perfwatch, which then ends things in order
            )
        self._channel = Channel(ours.detach())
        self._log = log
        self._ready = False
        self._own_ids: dict[int, int] = {}  # of its workers; in a container they are not this process's
        self.open_requests = 0  # an interrupt can leave one half done
        self.started = time.monotonic()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def fork(self, variables: Mapping[str, str], folder: Path, log: Path) -> tuple[int, Channel]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                if not self._ready:
                    self._await_start()
                greet = self._rendezvous is not None
                if greet:
                    ask_for_senders(ours)
                self.open_requests += 1
                place = {"folder": str(folder), "log": str(log)}
                self._channel.send({"do": "start", "variables": variables, "greet": greet, **place})
                send_handle(self._channel.connection, theirs.fileno(), self._process.pid)
                own_id = self._reply()["pid"]
                pid = sender_of_greeting(ours, SERVER_TIMEOUT) if greet else own_id
                self._own_ids[pid] = own_id
                self.open_requests -= 1
                return pid, Channel(ours.detach())
            except (EOFError, OSError):
                raise PerfwatchError(f"the fork server stopped:\n{tail(self._log, lines=12)}") from None

    def reap(self, pid: int) -> int | None:
        with suppress(EOFError, OSError, KeyError):
            self.open_requests += 1
            self._channel.send({"do": "reap", "pid": self._own_ids.pop(pid)})
            code = int(self._reply()["exit_code"])
            self.open_requests -= 1
            return code
        return None

    def close(self) -> None:
        """The server kills and reaps whatever workers it still has."""
        self._channel.close()
        if self._rendezvous:
            self._rendezvous.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(30 if self._ready else 0)
        self._process.kill()
        self._process.wait()

    def _await_start(self) -> None:
        if self._rendezvous:
            connection = self._rendezvous.accept(lambda: self.is_running, SERVER_TIMEOUT)
            self._channel.close()
            self._channel = Channel(connection)
        self._ready = self._reply()["ready"]

    def _reply(self) -> dict[str, Any]:
        if not self._channel.has_message(SERVER_TIMEOUT):
            raise EOFError
        return self._channel.receive()


class Worker:
    """One fresh process. bench/workers/worker.py lists the requests that it takes."""

    def __init__(self, server: ForkServer, side: Side, caches: Mapping[str, str], folder: Path) -> None:
        self.role, self.folder, self.log = side.role, folder, folder.with_suffix(".log")
        self.uses_gpu = False
        self.most_contexts = 1  # on the GPU: one for each process that may be using it
        self.stopped = False
        self._server, self._side = server, side
        self.log.touch()
        self.pid, self._channel = server.fork(caches, folder, self.log)
        self._process = psutil.Process(self.pid)
        with suppress(OSError):
            self._channel.send(side.layout)

    def send(self, request: str, **arguments: Any) -> None:
        self._signal(signal.SIGCONT)
        with suppress(OSError):  # receive() will say how it died
            self._channel.send({"do": request, **arguments})

    def receive(
        self, doing: str, timeout: float, meanwhile: Callable[[], None] | None = None, pause: float = 0.001
    ) -> dict[str, Any]:
        """Waits for the reply, then suspends the process, whose idle threads would spin in others' turns."""
        started, periods, period_started = time.monotonic(), 1, time.time()
        while not self._channel.has_message(pause if meanwhile else LIVENESS_INTERVAL):
            if time.monotonic() - started > periods * timeout:
                # A cold compile cache on one side and a warm one on the other must not look like a hang.
                if periods == MOST_TIMEOUTS_COMPILING or not self._side.has_compiled_since(period_started):
                    self.stop()
                    reason = f"timed out {doing}, after {periods * timeout:.4g} s"
                    raise TrialError(self.role, "timeout", reason)
                periods, period_started = periods + 1, time.time()
            if self._has_exited():  # its own children may be holding the socket open
                raise self._death(doing)
            if meanwhile:
                meanwhile()
        try:
            reply = self._channel.receive()
        except (EOFError, OSError, ValueError):
            raise self._death(doing) from None
        self._signal(signal.SIGSTOP)
        if "skipped" in reply:
            raise TrialError(self.role, "skip", reply["skipped"])
        if "failed" in reply:
            raise TrialError(self.role, "exception", reply["failed"])
        return reply

    def ask(self, request: str, doing: str, timeout: float, **arguments: Any) -> dict[str, Any]:
        self.send(request, **arguments)
        return self.receive(doing, timeout)

    def descendants(self) -> set[int]:
        with suppress(psutil.Error):
            return {process.pid for process in self._process.children(recursive=True)}
        return set()

    def kill(self) -> None:
        """Does not wait, so that several CUDA contexts can be torn down at once."""
        if self.stopped:
            return
        with suppress(psutil.Error):
            for descendant in self._process.children(recursive=True):  # some leave the process group
                with suppress(psutil.Error):
                    descendant.kill()
        self._signal(signal.SIGKILL)

    def stop(self) -> int | None:
        if self.stopped:
            return None
        self.kill()
        self.stopped = True
        self._channel.close()
        return self._server.reap(self.pid)

    def _signal(self, number: int) -> None:
        if not self.stopped:  # until it is reaped, the id cannot be anyone else's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def _has_exited(self) -> bool:
        try:
            return self._process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def _death(self, doing: str) -> TrialError:
        code = self.stop()
        if code == -signal.SIGKILL:
            return TrialError(self.role, "killed", f"killed {doing} (SIGKILL), perhaps for lack of memory")
        how = f"exit code {code}" if code is None or code >= 0 else signal.strsignal(-code)
        last_words = tail(self.log, lines=200).partition("Fatal Python error")[0].strip().splitlines()[-1:]
        return TrialError(self.role, "crash", "; ".join([f"crashed {doing} ({how})", *last_words]))

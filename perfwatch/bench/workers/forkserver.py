"""Forks workers from a process that has imported torch but no project code, and has not started CUDA.

It also outlives perfwatch just long enough to kill them, however perfwatch ended.
"""

from __future__ import annotations

import importlib
import os
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing.reduction import recv_handle
from typing import Any, NoReturn

from perfwatch.bench import cuda
from perfwatch.bench.workers import worker
from perfwatch.bench.workers.channel import Channel
from perfwatch.bench.workers.descendants import kill_descendants


def serve(descriptor: int, preload: list[str], spawn_command: list[str]) -> NoReturn:
    channel = Channel(descriptor)
    for module in preload:
        with suppress(Exception):  # the worker that needs it will report why it cannot be imported
            importlib.import_module(module)
    can_fork = sys.platform == "linux" and not cuda.in_use()
    children: set[int] = set()
    try:
        channel.send({"ready": True})
        while True:
            request = channel.receive()
            if request["do"] == "start":
                pid = _start(channel, request, None if can_fork else spawn_command)
                children.add(pid)
                channel.send({"pid": pid})
            else:
                children.discard(request["pid"])
                channel.send({"exit_code": _reap(request["pid"])})
    except (EOFError, OSError):
        pass
    finally:
        kill_descendants(children)
        for pid in children:
            _reap(pid)
    os._exit(0)  # unloading torch properly takes a second


def _start(channel: Channel, request: dict[str, Any], spawn_command: list[str] | None) -> int:
    descriptor = recv_handle(channel.connection)
    pid = os.fork()
    if pid:
        os.close(descriptor)
        with suppress(OSError):
            os.setpgid(pid, pid)  # the child does this too; whichever is first closes the race
        return pid
    try:
        os.setpgid(0, 0)
        channel.close()
        if request["greet"]:  # which tells perfwatch this process's id outside the container
            os.write(descriptor, b"!")
        log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(request["folder"])
        os.environ.update(request["variables"])
        if spawn_command:
            os.set_inheritable(descriptor, True)
            os.execv(spawn_command[0], [*spawn_command, str(descriptor)])
        worker.serve(descriptor)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _reap(pid: int) -> int:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

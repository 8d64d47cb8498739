"""Starts fresh workers cheaply, without letting a fork server's luck become a side's."""

import itertools
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from perfwatch.measure.builds.sides import Side
from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.trials.plan import PROCESSES_PER_BLOCK
from perfwatch.measure.workers.processes import ForkServer, Worker
from perfwatch.measure.workers.reuse import Reuse, ServerKey

# Forks share their server's hash seed and address layout. Where both sides fork from one server that luck
# cancels, so one slow-starting server will do. Otherwise each of a side's processes needs a different one.
SERVERS_PER_SIDE = PROCESSES_PER_BLOCK
SHARED_SERVER_LIFETIME = 120


class Launcher:
    def __init__(self, scratch: Path, sides: Sequence[Side], reuse: Reuse | None = None) -> None:
        self._scratch, self._reuse = scratch, reuse
        self._numbers = itertools.count()
        self._servers: dict[ServerKey, ForkServer] = reuse.servers if reuse else {}
        self._workers: list[Worker] = []
        self._sides = sides
        environments = {(s.checkout.interpreter.path, frozenset(s.checkout.variables.items())) for s in sides}
        self._same_environment = len(environments) == 1

    @property
    def gpu_contexts(self) -> int:
        return sum(worker.most_contexts for worker in self._workers if worker.uses_gpu and not worker.stopped)

    @property
    def has_workers(self) -> bool:
        return bool(self._workers)

    def start_servers(self) -> None:
        """Returns at once; the servers do their imports side by side."""
        for side, slot in itertools.product(self._sides, range(SERVERS_PER_SIDE)):
            self._server(side, slot, preload=True)

    def start(
        self,
        side: Side,
        slot: int = 0,
        *,
        preload: bool = True,
        files: Path | None = None,
        cards: Cards | None = None,
    ) -> Worker:
        """The worker runs in a folder of its own, which links to the contents of `files`.

        It sees only `cards`; without them, what its side's variables show.
        """
        folder = self.new_folder()
        for entry in files.iterdir() if files else ():
            (folder / entry.name).symlink_to(entry)
        caches = side.compile_caches(slot % PROCESSES_PER_BLOCK) | (self._reuse.caches if self._reuse else {})
        worker = Worker(
            self._server(side, slot, preload), side, caches | (cards.variables if cards else {}), folder
        )
        self._workers.append(worker)
        if cards:
            cards.tenancy.note_worker(worker.pid)
        if cards and cards.cpus:
            with suppress(OSError):  # it has died, as its first request will tell
                os.sched_setaffinity(worker.pid, cards.cpus)
        return worker

    def new_folder(self) -> Path:
        folder = self._scratch / f"{next(self._numbers):06}"
        folder.mkdir()
        return folder

    def stop(self, workers: Iterable[Worker], keep_files: bool = False) -> None:
        ending = [worker for worker in workers if worker in self._workers]
        for worker in ending:
            worker.kill()
        for worker in ending:
            worker.stop()
            self._workers.remove(worker)
            worker.log.unlink(missing_ok=True)
            if not keep_files:
                shutil.rmtree(worker.folder, ignore_errors=True)

    def renew_servers(self) -> None:
        """For use between blocks, when no worker is alive."""
        for key, server in list(self._servers.items()):
            is_shared = self._same_environment and bool(key[2])
            if not is_shared or time.monotonic() - server.started > SHARED_SERVER_LIFETIME:
                self._servers.pop(key).close()
        self.start_servers()

    def close(self) -> None:
        if self._reuse and not any(server.open_requests for server in self._servers.values()):
            self.stop(self._workers)
            return
        # No requests here: an interrupt may have cut a conversation with a server in half.
        for worker in self._workers:
            worker.kill()
            worker.stopped = True
        while self._servers:
            self._servers.popitem()[1].close()

    def _server(self, side: Side, slot: int, preload: bool) -> ForkServer:
        checkout = side.checkout
        modules: tuple[str, ...] = ()
        if preload and self._same_environment:
            modules = tuple(
                name for name in checkout.preload if all(name in s.checkout.preload for s in self._sides)
            )
        elif preload:
            modules = checkout.preload
        slot = 0 if modules and self._same_environment else slot % SERVERS_PER_SIDE
        key = checkout.interpreter.path, frozenset(checkout.variables.items()), modules, slot
        if key in self._servers and not self._servers[key].is_running:
            self._servers.pop(key).close()
        if key not in self._servers:
            log = (self._reuse.folder if self._reuse else self._scratch) / "servers.log"
            self._servers[key] = ForkServer(checkout.interpreter.path, checkout.variables, modules, log)
        return self._servers[key]

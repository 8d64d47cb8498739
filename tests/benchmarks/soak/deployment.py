"""The processes under test, each started again when it ends, as systemd would.

agents, uploads, webhooks → proxy → two replicas → proxy → Postgres
"""

import itertools
import os
import threading
import venv
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import urlsplit

from perfwatch.measure.builds.interpreter import PYTHON_VARIABLE
from perfwatch.model.github import Link
from perfwatch.settings import Settings
from perfwatch.store.tokens import create_token
from perfwatch.tracking.pulls.access import GitHub
from perfwatch.tracking.pulls.linking import link_project
from tests.fixtures.agents import site_at
from tests.fixtures.database import running_postgres
from tests.fixtures.disk import small_disk
from tests.fixtures.fleet import add_commits
from tests.fixtures.github import EVENTS, ROUTES, Contract, FakeGitHub, load_description, make_keys
from tests.fixtures.history import PROJECT
from tests.fixtures.project import Project, wait_until
from tests.fixtures.proxy import Proxy
from tests.fixtures.server import serving

UPLOADS = "acme/uploads"
REPLICAS = ("replica-a", "replica-b")
ON_SMALL_DISK = "cramped"
AGENTS = {ON_SMALL_DISK: "agent", "roomy": "agent", "pulls": "pull_request"}
SETTINGS = {"lease_seconds": "8", "poll_seconds": "2", "github_poll_seconds": "15"}
# It has no noise, so every verdict is known. It takes long enough for a fault to meet it.
SUITE = "import time, engine\ndef track_cost():\n    time.sleep(0.1)\n    return engine.COST\n"


class Deployment:
    def __init__(self, stack, folder):
        self.folder, self.killed, self.crashes = folder, Counter(), []
        self._processes, self._threads, self._halted = {}, [], threading.Event()
        self.disk = stack.enter_context(small_disk(folder / "disk"))
        self.postgres = stack.enter_context(running_postgres(fsync="on"))
        self.postgres.execute("CREATE DATABASE soak")
        url = f"postgresql://postgres@/soak?host={self.postgres.folder}&port="
        self.site = stack.enter_context(site_at(folder, f"{url}5432"))
        self.front = stack.enter_context(closing(Proxy()))
        self.to_database = stack.enter_context(closing(Proxy(self.postgres.folder / ".s.PGSQL.5433")))
        self.to_database.targets["postgres"] = self.postgres.folder / ".s.PGSQL.5432"
        self._database_url = f"{url}5433"
        self._link_repository(stack)
        with self.site.database.writing() as connection:
            self.upload_token = create_token(connection, UPLOADS, "write", None).token
        for scope in AGENTS.values():
            self.site.token(scope)
        stack.callback(self.halt)
        for name in (*REPLICAS, *AGENTS):
            keep = self._keep_replica if name in REPLICAS else self._keep_agent
            self._threads.append(threading.Thread(target=keep, args=(name,)))
            self._threads[-1].start()

    def kill(self, name):
        wait_until(lambda: name in self._processes)
        self.killed[name] += 1
        self._processes.pop(name).kill()

    def mend(self):
        self.front.mend()
        self.to_database.mend()
        self.disk.free()

    def halt(self):
        self._halted.set()
        for thread in self._threads:
            thread.join()

    def logs(self):
        return {log.parent.name: log.read_text() for log in self.folder.glob("*/*log")}

    def _link_repository(self, stack):
        self.remote = Project(self.folder / "remote")
        (self.first,) = add_commits(self.remote, [{"engine.py": "COST = 1\n", "benchmarks/cost.py": SUITE}])
        contract = Contract(load_description(sorted(ROUTES), EVENTS))
        self.github = FakeGitHub(self.remote, contract, make_keys(), self.folder, "/api/v3")
        stack.enter_context(self.github.serving())
        self.github.hook_url = f"{self.front.url}/api/v1/github/webhooks"
        self.site.watch(self.remote.root, backfill=3)
        link = Link(repository=self.github.repository, repository_id=0)
        link_project(self.site.database, GitHub(Settings(**self.github.app_settings)), PROJECT, link)

    def _keep_replica(self, name):
        settings = SETTINGS | self.github.app_settings | {"cache_dir": str(self.folder / f"{name}-cache")}
        for start in itertools.takewhile(lambda _: not self._halted.wait(0.5), itertools.count()):
            (home := self.folder / f"{name}-{start}").mkdir()
            # One that starts while the database is away says so, and exits.
            with suppress(AssertionError), serving(self._database_url, home, **settings) as server:
                self.front.targets[name] = urlsplit(server.url).port
                self._watch(name, server.process)
                del self.front.targets[name]

    def _keep_agent(self, name):
        disk, log = self.disk if name == ON_SMALL_DISK else None, self.folder / name / "log"
        while not self._halted.wait(0.5):
            if self.front.targets:
                starts = log.read_text().count("It takes:") if log.exists() else 0
                process = self.site.agent(name, scope=AGENTS[name], disk=disk, url=self.front.url)
                # Likewise one that starts while the service is away.
                while process.poll() is None and not self._halted.wait(0.2):
                    if log.read_text().count("It takes:") > starts:
                        self._watch(name, process)
                process.kill()

    def _watch(self, name, process):
        self._processes[name] = process
        while process.poll() is None and not self._halted.wait(0.2):
            pass
        if self._processes.pop(name, None) and process.returncode is not None:
            self.crashes.append(f"{name} ended by itself, with {process.returncode}")


@contextmanager
def deployed(folder):
    """Once its first commit has been measured."""
    venv.create(folder / "python", symlinks=True)
    os.environ[PYTHON_VARIABLE] = str(folder / "python/bin/python")
    with ExitStack() as stack:
        system = Deployment(stack, folder)
        system.site.wait_for(system.first, seconds=300)
        yield system

"""What the measuring benchmarks share: the bundled suite in a scratch repository, and the real command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from perfwatch.tracking import scratch


class Workspace:
    def __init__(self, folder):
        self.repository = scratch.create_repository(folder / "repository")
        self._variables = {name: value for name, value in os.environ.items() if "PERFWATCH_" not in name} | {
            "PERFWATCH_DATABASE_URL": f"sqlite:///{folder / 'results.db'}",
            "PERFWATCH_CACHE_DIR": str(folder / "cache"),
        }

    def commit(self, subject, files):
        return scratch.commit(self.repository, subject, files).sha

    def perfwatch(self, *arguments):
        """What the command printed, and the seconds from its start to its exit."""
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "perfwatch", *arguments, "--json"],
            cwd=self.repository.root,
            env=self._variables,
            capture_output=True,
            text=True,
        )
        if not done.stdout or "error" in (printed := json.loads(done.stdout)):
            sys.exit(done.stderr)
        return printed, time.monotonic() - started


@contextmanager
def workspace():
    with tempfile.TemporaryDirectory(prefix="perfwatch-benchmark-") as folder:
        yield Workspace(Path(folder))

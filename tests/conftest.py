import gc
import os
import sys

import pytest
from hypothesis import settings

from perfwatch.cli import ALLOCATIONS_PER_COLLECTION

pytest_plugins = [
    "tests.fixtures.project",
    "tests.fixtures.database",
    "tests.fixtures.server",
    "tests.fixtures.history",
    "tests.fixtures.fleet",
    "tests.fixtures.agents",
    "tests.fixtures.receivers",
    "tests.fixtures.github",
    "tests.fixtures.bot",
    "tests.fixtures.llama",
    "tests.fixtures.whole_project",
]

# Containers often set this, and each of the hundreds of processes started here would compile perfwatch anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The idle threads of numpy and torch spin in each of those processes, on cores that other tests need.
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(ALLOCATIONS_PER_COLLECTION)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    from perfwatch.measure.hardware.machine import (
        Machine,  # numpy must not load before its threads are limited
    )

    needing_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if needing_gpu and (machine := Machine.detect(os.environ)).gpu is None:
        for item in needing_gpu:
            item.add_marker(pytest.mark.skip(reason=f"no GPU: {machine.why_no_gpu}"))


def pytest_collection_finish():
    gc.freeze()  # torch and the rest have been imported, and each full collection would go through them


def pytest_unconfigure():
    gc.unfreeze()  # or Triton's bindings would report leaks at the exit


@pytest.fixture(autouse=True)
def isolated(request, tmp_path_factory, monkeypatch):
    """No test sees the user's settings, database or cache, and only those marked `gpu` see a GPU."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("PERFWATCH_", "GIT_", "GITHUB_", "SUITE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PERFWATCH_DATABASE_URL", f"sqlite:///{home / 'perfwatch.db'}")
    monkeypatch.setenv("PERFWATCH_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_NAME", "perfwatch")
        monkeypatch.setenv(f"GIT_{who}_EMAIL", "perfwatch@localhost")
    if request.node.get_closest_marker("gpu"):
        monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    elif os.environ.get("TEST_DEVICE") != "cuda":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setenv("PERFWATCH_LOCK_DIR", str(home))

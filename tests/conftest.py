import os

import pytest
from hypothesis import settings

from perfwatch.measure.machine import Machine

pytest_plugins = [
    "tests.fixtures.database",
    "tests.fixtures.server",
    "tests.fixtures.project",
    "tests.fixtures.history",
    "tests.fixtures.receivers",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    needing_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if needing_gpu and (machine := Machine.detect(os.environ)).gpu is None:
        for item in needing_gpu:
            item.add_marker(pytest.mark.skip(reason=f"no GPU: {machine.why_no_gpu}"))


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

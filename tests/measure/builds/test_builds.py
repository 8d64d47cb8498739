"""A build is shared by the commits that have its inputs, and each of them still runs its own code."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from perfwatch.bench.workers.imports import Layout
from perfwatch.measure.builds import cache
from perfwatch.measure.builds.build import BuildError
from perfwatch.measure.builds.inputs import is_input
from perfwatch.measure.builds.sides import with_suite
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.hardware.machine import Machine
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.choices import Choices
from tests.fixtures.builds import checked_out, costs, needs, printed_by, read_from, write_wheel
from tests.fixtures.project import TRACK_COST, is_running, rows, wait_until
from tests.fixtures.recordings import ReplayedCard
from tests.fixtures.wrapped import ONE_SERVER

pytestmark = pytest.mark.usefixtures("bare_python")

KERNEL = "int cost(void) { return %d; }\n"
NATIVE = {
    # The extension finds its library by an absolute rpath, as those of CMake's build trees do.
    "csrc/build.sh": """
        mkdir out && cc -shared -fPIC csrc/kernel.c -o out/libkernel.so
        cc -shared -fPIC csrc/glue.c -Lout -lkernel -Wl,-rpath,$PWD/out -o engine/_native.so
    """,
    "csrc/kernel.c": KERNEL % 100,
    "csrc/glue.c": "int cost(void); int get(void) { return cost(); }",
    "engine/__init__.py": """
        import ctypes, pathlib
        from engine.tuning import EXTRA
        native = ctypes.CDLL(str(pathlib.Path(__file__).resolve().with_name("_native.so")))
        COST = native.get() + EXTRA
    """,
    "engine/tuning.py": "EXTRA = 1",
    "benchmarks/b.py": TRACK_COST,
}


@pytest.fixture
def counted(project, tmp_path):
    """Writes the settings for a build, and returns how often it has run."""
    log = tmp_path / "times-built"
    log.touch()

    def declare(command, inputs, more=""):
        settings = f"build = '''echo >> {log}; {command}'''\nbuild_inputs = {inputs!r}\n{ONE_SERVER}{more}"
        project.write({"perfwatch.toml": settings})
        return lambda: len(log.read_text())

    return declare


@needs("cc")
def test_a_c_edit_is_flagged_and_docs_or_python_rebuild_nothing(project, counted):
    times_built = counted("sh -e csrc/build.sh", ["csrc/"])
    project.commit(NATIVE)
    project.commit({"README.md": "Now with docs"})
    assert rows(project.compare())["track_cost"].verdict == "unchanged"
    project.commit({"engine/tuning.py": "EXTRA = 2"})
    project.write({"engine/tuning.py": "EXTRA = 3"})
    assert costs(project.compare("HEAD", None)) == (102, 103)
    assert times_built() == 1

    project.commit({})
    project.commit({"csrc/kernel.c": KERNEL % 200})
    measured = project.compare()
    assert (costs(measured), measured.comparison.outcome(), times_built()) == ((103, 203), "regressed", 2)


@needs("cc")
def test_a_file_that_is_not_declared_cannot_get_into_a_build(project, counted):
    counted("cc -c csrc/kernel.c", ["csrc/"])
    project.commit({"csrc/kernel.c": '#include "../include/size.h"\n', "include/size.h": ""})
    with pytest.raises(BuildError, match=r"(?s)size\.h.*only the files that build_inputs matches"):
        read_from(project, "kernel.o")


def test_a_path_into_a_build_is_no_part_of_a_cases_name(project, counted):
    counted("echo $PWD/lib.so > baked", [])
    project.commit({"benchmarks/b.py": TRACK_COST})
    with checked_out(project) as checkout, with_suite("head", checkout, checkout, []) as side:
        assert Layout.from_message(side.layout).portable((checkout.tree / "baked").read_text()) == "lib.so\n"


def test_an_editable_install_leads_to_no_other_commits_files(project, counted):
    project.python = None
    build = "python -m venv --without-pip .venv && echo $PWD/lib > $(echo .venv/lib/*/site-*)/engine.pth"
    times_built = counted(build, [], 'python = ".venv/bin/python"')
    suite = """
        import importlib.util, subprocess, sys, engine
        def track_cost():
            in_child = subprocess.check_output([sys.executable, "-c", "import engine; print(engine.COST)"])
            return engine.COST + int(in_child) + 100 * bool(importlib.util.find_spec("old"))
    """
    project.commit({"lib/engine.py": "COST = 1", "lib/old/__init__.py": "", "benchmarks/b.py": suite})
    project.commit({"lib/engine.py": "COST = 2", "lib/old/__init__.py": None})
    assert (costs(project.compare()), times_built()) == ((102, 4), 1)


def test_what_pip_installed_from_the_build_joins_the_commits_own_package(project, counted, tmp_path):
    project.python = None
    wheel = write_wheel(tmp_path, "1", {"engine/generated.py": "COST = 10"})
    install = f"{sys.executable} -m pip --python .venv/bin/python install --no-index {wheel.name}"
    counted(
        f"python -m venv --without-pip .venv && cp {wheel} . && {install}", [], 'python = ".venv/bin/python"'
    )
    project.commit({"engine/__init__.py": "from engine.generated import COST; COST += 1"})
    with checked_out(project) as checkout:
        assert printed_by(checkout, "import engine; print(engine.COST)") == "11"
    moved = {"engine/__init__.py": None, "python/engine/__init__.py": "from engine.generated import COST"}
    project.commit(moved | {"benchmarks/b.py": TRACK_COST})
    assert costs(project.compare()) == (11, 10)


def test_products_follow_their_inputs_and_never_cover_a_commits_file(project, counted):
    counted("ls in > listed; echo patched >> in/a; rm in/gone; ln -s $PWD/notes linked", ["in/"])
    project.commit({"in/a": "a\n", "in/b": "", "in/gone": "", "notes": "first"})
    assert read_from(project, "listed").split() == ["a", "b", "gone"]
    project.commit({"notes": "second"})
    with checked_out(project) as checkout:
        found = {name: (checkout.tree / name).read_text() for name in ("in/a", "linked")}
        assert (found, (checkout.tree / "in/gone").exists()) == (
            {"in/a": "a\npatched\n", "linked": "second"},
            False,
        )
        (checkout.tree / "listed").write_text("spoiled by a benchmark")
    project.commit({"notes": "third"})
    assert read_from(project, "listed").split() == ["a", "b", "gone"]
    project.write({"in/b": None, "in/untracked": ""})
    assert read_from(project, "listed", None).split() == ["a", "gone", "untracked"]
    project.commit({"listed": "now committed"})
    with pytest.raises(BuildError, match="wrote listed, which this commit has too"):
        read_from(project, "listed")


def test_a_submodule_is_an_input(project, counted, tmp_path):
    times_built = counted("cp vendor/cutlass/gemm.h made", [])
    library = type(project)(tmp_path / "cutlass")
    library.commit({"gemm.h": "old"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "vendor/cutlass")
    project.commit({})
    project.write({"README.md": ""})
    assert (read_from(project, "made"), read_from(project, "made", None), times_built()) == ("old", "old", 1)
    project.write({"vendor/cutlass/gemm.h": "new"})
    assert read_from(project, "made", None) == "new"


def test_those_who_want_a_build_at_once_share_one(project, counted):
    times_built = counted("sleep 0.3; echo done > made", [])
    commits = [project.commit({"README.md": text}) for text in "ab"]
    with ThreadPoolExecutor() as pool:
        made = set(pool.map(lambda commit: read_from(project, "made", commit), commits * 2))
    assert (made, times_built()) == ({"done\n"}, 1)


def test_a_build_outlasts_checkouts_and_failures_and_is_not_evicted_in_use(project, counted, monkeypatch):
    monkeypatch.setattr(cache, "CHECKOUTS_KEPT", 1)
    times_built = counted("test ! -e in/broken && echo $$ > made", ["in/"])
    good = project.commit({})
    first = read_from(project, "made")
    project.commit({"in/broken": ""})
    for _ in range(2):  # a failure may have been the network's, so it is tried again
        with pytest.raises(BuildError):
            read_from(project, "made")
    project.commit({"in/broken": None, "README.md": ""})
    assert (read_from(project, "made"), times_built()) == (first, 3)

    with checked_out(project, good) as checkout:
        cache.trim(Settings().cache_dir, 0)
        assert (checkout.shared_build.tree / "made").exists()
    shutil.rmtree(checkout.shared_build.tree.parent)
    assert read_from(project, "made", good) != first  # no checkout mixes an old build with the new one
    cache.trim(Settings().cache_dir, 0)
    assert not checkout.shared_build.tree.exists()


def test_a_build_does_not_outlive_a_killed_perfwatch(project, tmp_path):
    noted = tmp_path / "pid"
    project.commit({"benchmarks/b.py": TRACK_COST})
    with project.start("compare", "HEAD", "--build", f"sleep 600 & echo $! > {noted}; wait") as command:
        wait_until(lambda: noted.exists() and noted.read_text().strip())
        command.kill()
    wait_until(lambda: not is_running(int(noted.read_text())), seconds=20)


def test_a_build_runs_in_the_interpreter_that_will_load_it(project):
    project.commit({})
    assert read_from(project, "found", build="command -v python > found").strip() == project.python


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("command", "builds"),
    [("compare HEAD~", 2), ("run HEAD~2..HEAD", 2), ("bisect HEAD~2 HEAD", 3), ("explain HEAD~", 2)],
)
def test_no_gpu_is_held_during_a_build(project, tmp_path, monkeypatch, command, builds):
    card, log = ReplayedCard(monkeypatch), tmp_path / "lock-states"
    monkeypatch.setattr(Machine, "detect", lambda *_: Machine(card.machine().gpu, idle_watts=70))
    locks = os.environ["PERFWATCH_LOCK_DIR"]
    look = f"for lock in {locks}/*.lock; do test ! -e $lock || flock -n $lock true || state=held; done"
    build = f"{look}; echo ${{state:-free}} >> {log}"
    settings = f'{ONE_SERVER}python = "{project.python}"\nbudget = 0\nbuild = "{build}"'
    for cost in (1, 1, 2):
        project.commit(
            {"engine.py": f"COST = {cost}", "benchmarks/b.py": TRACK_COST, "perfwatch.toml": settings}
        )
    project.perfwatch(*command.split(), exits=(0, 1, 2))
    assert log.read_text().split() == ["free"] * builds
    assert any(name.endswith(".lock") for name in os.listdir(locks))  # noqa: PTH208


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("csrc/a.cu", True),
        ("engine/a.py", False),
        ("setup.py", True),
        ("docs/a.cu", False),
        ("docs/.gitattributes", True),
    ],
)
def test_the_last_pattern_to_match_decides(name, expected):
    assert is_input(name, ["*", "!*.py", "!docs/", "/setup.py"]) == expected


def test_a_commit_borrows_only_the_settings_that_fit_its_own_build(project):
    old, same = (project.commit({"perfwatch.toml": f'build = "{command}"'}) for command in ("scons", "make"))

    def applying(commit, **flags):
        choices = Choices(project.repository, ProjectConfig(**flags))
        config = choices.for_revision(project.repository.revision(commit))
        return config.build, config.build_inputs, config.wheel

    project.write({"perfwatch.toml": 'build = "make"\nbuild_inputs = ["csrc/"]'})
    assert [applying(old), applying(same)] == [("scons", None, None), ("make", ["csrc/"], None)]
    wheels = project.commit({"perfwatch.toml": 'wheel = "{sha}/*.whl"'})
    assert [applying(same), applying(wheels, build="make")] == [("make", None, None)] * 2


def test_a_new_job_of_a_ci_system_rebuilds_nothing(project, counted, monkeypatch):
    times_built = counted("touch made", [])
    project.commit({})
    for job in "12":
        for name in ("BUILDKITE_JOB_ID", "BUILD_NUMBER", "JENKINS_NODE_COOKIE"):
            monkeypatch.setenv(name, job)
        read_from(project, "made")
    assert times_built() == 1

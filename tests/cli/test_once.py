import pytest

from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.hardware.gpu import Gpu
from perfwatch.measure.hardware.locks import DeviceLock
from perfwatch.measure.hardware.machine import Machine
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.once import call_once
from tests.fixtures.project import is_running, wait_until

pytestmark = pytest.mark.usefixtures("bare_python")

SUITE = """
    import os, signal, subprocess, time
    from asv_runner.benchmarks.mark import SkipNotImplemented
    import engine

    def note(*words):
        with open(os.environ["NOTES"], "a") as notes:
            print(*words, file=notes)

    class Step:
        params, param_names, warmup_time = [1, 16], ["batch"], 0.02
        def setup_cache(self): return "weights"
        def setup(self, cache, batch): note("set-up", cache, batch, engine.VERSION)
        def time_step(self, cache, batch):
            note("profiled" if os.path.exists("../ready") else "warm-up")
            time.sleep(0.002)
        def teardown(self, cache, batch): note("teardown")

    def time_raises(): raise ValueError("no weights")
    def time_skips(): raise SkipNotImplemented("needs FP8")
    def time_crashes(): os.kill(os.getpid(), signal.SIGKILL)
    def time_hangs():
        note(os.getpid(), subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        time.sleep(600)
    def track_size(): return 1
"""


@pytest.fixture
def notes(project, tmp_path, monkeypatch):
    project.commit({"engine.py": "VERSION = 'old'"})
    project.commit({"engine.py": "VERSION = 'new'", "benchmarks/b.py": SUITE})
    file = tmp_path / "notes"
    file.touch()
    monkeypatch.setenv("NOTES", str(file))
    return lambda: file.read_text().splitlines()


def once(project, *arguments, exits=0):
    return project.perfwatch("once", "--python", project.python, *arguments, exits=exits).stderr


def test_one_call_follows_set_up_and_warm_up(project, notes, in_process):
    said = once(project, "HEAD~", "--suite", "HEAD", "--bench", "batch=16")
    assert said.endswith("Called b.Step.time_step(batch=16) once.\n")
    first, *warm_up, call, last = notes()
    assert (first, set(warm_up), call, last) == ("set-up weights 16 old", {"warm-up"}, "profiled", "teardown")
    assert len(warm_up) >= 3
    assert not list(Settings().cache_dir.parent.glob("*.db"))


def test_the_default_is_the_working_tree_after_its_build(project, notes, in_process):
    project.write({"engine.py": "VERSION = 'edited'"})
    once(project, "--bench", r"batch=1\)", "--build", "printf \"\\nVERSION += ' and built'\" >> engine.py")
    assert notes()[0] == "set-up weights 1 edited and built"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-b", "nothing"], "no case matches --bench. The suite has b."),
        (["-b", "Step"], "matches 2:\n  b.Step.time_step(batch=1)\n  b.Step.time_step(batch=16)"),
        (["-b", "track"], "b.track_size is not a timed function"),
        (["-b", "raises"], "b.time_raises failed: ValueError: no weights (benchmarks/b.py:"),
        (["-b", "skips"], "b.time_skips was skipped: needs FP8"),
        (["-b", "crashes"], "b.time_crashes crashed (Killed)"),
        (["HEAD~", "-b", "Step"], "HEAD~ has no benchmarks"),
    ],
)
def test_what_cannot_be_called(project, notes, in_process, arguments, words):
    assert words in once(project, *arguments, exits=2)


def test_no_process_outlives_a_killed_perfwatch(project, notes):
    with project.start("once", "--python", project.python, "-b", "hangs") as running:
        wait_until(notes)
        running.kill()
    wait_until(lambda: not any(is_running(int(pid)) for pid in notes()[0].split()), seconds=10)


def test_it_waits_for_the_card(project, notes):
    project.commit({"benchmarks/b.py": "def time_nothing(): pass\ntime_nothing.warmup_time = 0"})
    machine, settings = Machine(Gpu("1234", "H100"), idle_watts=70), Settings()
    other = DeviceLock(settings.lock_dir, machine.gpu.uuid)
    assert other.take_if_free()
    steps = []

    def progress(step):
        steps.append(step.doing.split()[0])
        if steps[-1] == "Waiting":
            other.release()
        if steps[-1] == "Setting":
            assert not other.take_if_free()

    tree, choices = (
        project.repository.working_tree(),
        Choices(project.repository, ProjectConfig(python=project.python)),
    )
    call_once(tree, tree, choices, Selection(), settings, progress, machine)
    assert steps == ["Checking", "Waiting", "Importing", "Setting"]

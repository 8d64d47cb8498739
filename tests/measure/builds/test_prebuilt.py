"""A side that is a wheel, or an image behind a wrapper, named by its commit."""

import shutil
import sys
import tempfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import psutil
import pytest
from pydantic import ValidationError

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.prebuilt import MissingArtifactError
from perfwatch.measure.builds.sides import with_suite
from perfwatch.measure.cases import discover
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.workers.launcher import Launcher
from tests.fixtures.builds import checked_out, costs, interpreter_with, metadata, needs, write_wheel
from tests.fixtures.project import TRACK_COST, is_running, wait_until
from tests.fixtures.wrapped import ONE_SERVER

SOURCES = {"engine/__init__.py": "COST = 999", "perfwatch.toml": ONE_SERVER}
IN_CHILD = """
import pathlib, subprocess
def track_child():
    tree = pathlib.Path(__file__).parents[1]
    return int(subprocess.check_output({}, cwd=tree))
"""
PRINT_COST = ["python", "-c", "import engine; print(engine.COST)"]

# Like `docker run`: the command is no child of the client's, inherits no descriptor, variable or working
# directory, has process ids of its own, and sees only its image and the folders that are shared.
CONTAINER = """#!/bin/bash
image=$1 cache=$2 tmp=$3; shift 3
[[ -d $image ]] || {{ echo "Unable to find image '${{image##*/}}'" >&2; exit 125; }}
for descriptor in /proc/$$/fd/*; do n=${{descriptor##*/}}; ((n > 2 && n < 255)) && eval "exec $n>&-"; done
exec setsid --fork --wait {bwrap} --unshare-pid --unshare-net --clearenv \\
    --setenv PATH /opt/image/bin:/usr/bin:/bin --proc /proc --dev /dev {system} \\
    --ro-bind "$image" /opt/image --bind "$cache" "$cache" --bind "$tmp" "$tmp" --chdir / "$@"
"""


@pytest.fixture
def images(tmp_path, monkeypatch):
    """Makes a commit's image. Its `wrapper` is the setting that runs them."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    folders = dict.fromkeys(("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix))
    system = " ".join(f"--ro-bind-try {folder} {folder}" for folder in folders)
    script = tmp_path / "container"
    script.write_text(CONTAINER.format(bwrap=shutil.which("bwrap"), system=system))
    script.chmod(0o755)

    def make(commit, cost):
        interpreter_with(
            tmp_path / commit[:7], {"engine/__init__.py": f"COST = {cost}"} | metadata("engine", cost)
        )

    make.wrapper = f"{script} {tmp_path}/{{sha:7}} {{cache}} {{tmp}}"
    return make


@pytest.fixture
def served(tmp_path):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.usefixtures("bare_python")
def test_each_side_runs_its_own_wheel_and_not_the_sources(project, tmp_path):
    suite = (
        TRACK_COST + IN_CHILD.format(PRINT_COST) + IN_CHILD.format(["engine-cost"]).replace("child", "script")
    )
    for cost in (1, 2):
        commit = project.commit(SOURCES | {"benchmarks/b.py": suite, "bin/bench.sh": "the tree's own"})
        code = f"COST = {cost}\ndef main(): print(COST)"
        write_wheel(tmp_path / "wheels" / commit, f"0.{cost}", {"engine/__init__.py": code})
    measured = project.compare(wheel="../wheels/{sha}/engine-*.whl")
    assert [costs(measured, f"track_{name}") for name in ("cost", "child", "script")] == [(1, 2)] * 3
    assert [(each.name, each.base, each.head) for each in measured.comparison.packages] == [
        ("engine", "0.1", "0.2")
    ]
    with checked_out(project, wheel="../wheels/{sha}/engine-*.whl") as checkout:
        assert (checkout.tree / "bin/bench.sh").exists()  # the wheel's folder of scripts is no package


@pytest.mark.usefixtures("bare_python")
def test_a_wheel_is_fetched_once_it_is_there(project, tmp_path, served):
    commit = project.commit(SOURCES)
    address = f"http://me:secret@{served}/{{sha}}/engine-1-py3-none-any.whl?signature=secret"
    with pytest.raises(MissingArtifactError) as missing, checked_out(project, wheel=address):
        pass
    assert f"has no wheel: http://{served}/{commit}/engine-1-py3-none-any.whl answers 404" in str(
        missing.value
    )
    wheel = write_wheel(tmp_path / commit, "1", {"engine/__init__.py": "COST = 1"})
    for _ in range(2):
        with checked_out(project, wheel=address) as checkout:
            assert (checkout.import_roots[0] / "engine/__init__.py").read_text() == "COST = 1"
        wheel.unlink(missing_ok=True)


@pytest.mark.usefixtures("bare_python", "in_process")
def test_a_missing_wheel_is_an_error_and_no_verdict(project, tmp_path):
    settings = f'wheel = "{tmp_path}/{{sha}}/*.whl"'
    commit = project.commit({"benchmarks/b.py": TRACK_COST, "perfwatch.toml": settings})
    told = project.json("compare", "HEAD", exits=2)["error"]
    assert told == f"{commit[:8]} has no wheel: nothing matches {tmp_path}/{commit}/*.whl"
    project.write({"engine.py": ""})
    assert "uncommitted changes" in project.json("run", exits=2)["error"]


@needs("bwrap")
def test_each_side_runs_in_its_own_image(project, images, monkeypatch):
    monkeypatch.setenv("OF_THE_HOST", "1")
    suite = f"""{TRACK_COST}{IN_CHILD.format(PRINT_COST)}
import os
def track_inside():
    leaks = ("OF_THE_HOST" in os.environ) + os.path.exists({str(project.root)!r})
    return int(os.environ["DECLARED"]) + leaks
"""
    for cost in (1, 2):
        images(project.commit(SOURCES | {"benchmarks/b.py": suite}), cost)
    measured = project.compare(wrapper=images.wrapper, env={"DECLARED": "7"})
    assert [costs(measured, f"track_{name}") for name in ("cost", "child", "inside")] == [
        (1, 2),
        (1, 2),
        (7, 7),
    ]
    assert [(each.name, each.base, each.head) for each in measured.comparison.packages] == [
        ("engine", "1", "2")
    ]
    assert not any("no module from the measured tree" in note for note in measured.comparison.notes)


@needs("bwrap")
def test_a_worker_in_a_container_is_known_paused_and_ended_by_its_id_outside(project, images):
    images(project.commit(SOURCES | {"benchmarks/b.py": TRACK_COST}), 1)
    with (
        checked_out(project, wrapper=images.wrapper) as checkout,
        with_suite("head", checkout, checkout, [checkout]) as side,
    ):
        launcher = Launcher(Path(tempfile.mkdtemp(prefix="long" * 30)), [side])
        try:
            assert [case.name for case in discover(launcher, side).cases] == ["b.track_cost"]
            worker = launcher.start(side)
            worker.ask("list_modules", "while starting", 60)
            process = psutil.Process(worker.pid)
            assert Path(f"/proc/{worker.pid}/ns/pid").readlink() != Path("/proc/self/ns/pid").readlink()
            wait_until(lambda: process.status() == psutil.STATUS_STOPPED, seconds=20)
            server = process.ppid()
        finally:
            launcher.close()
    wait_until(lambda: not is_running(worker.pid) and not is_running(server), seconds=20)


@needs("bwrap")
@pytest.mark.usefixtures("in_process")
def test_one_call_is_made_inside_the_image(project, images):
    suite = "import engine\ndef time_it(): assert engine.COST == 1"
    images(
        project.commit(
            SOURCES | {"benchmarks/b.py": suite, "perfwatch.toml": f'wrapper = "{images.wrapper}"'}
        ),
        1,
    )
    project.perfwatch("once", "HEAD", "--bench", "time_it")


@needs("bwrap")
def test_a_wrapper_that_cannot_work_says_why(project, images):
    commit = project.commit(SOURCES)
    with (
        pytest.raises(
            MissingArtifactError, match=rf"(?s)may have no image.*Unable to find image '{commit[:7]}'"
        ),
        checked_out(project, wrapper=images.wrapper),
    ):
        pass
    images(commit, 1)
    for wrapper, told in (
        (images.wrapper.replace("{cache}", "{tmp}"), r"must share \{cache\}"),
        (images.wrapper.replace("{tmp}", "{cache}"), r"must share \{tmp\}"),
        ("true {sha}", "must run the words that follow"),
        ("./no-such-program {sha}", "does not exist"),
    ):
        with pytest.raises(PerfwatchError, match=told) as raised, checked_out(project, wrapper=wrapper):
            pass
        assert not isinstance(raised.value, MissingArtifactError)


@pytest.mark.usefixtures("bare_python", "in_process")
def test_a_bisection_goes_round_a_commit_with_no_image(project, tmp_path):
    script = tmp_path / "unless-missing"
    script.write_text(f'#!/bin/sh\ntest ! -e {tmp_path}/$1 && shift && exec "$@"')
    script.chmod(0o755)
    settings = f'{ONE_SERVER}python = "{project.python}"\nwrapper = "{script} {{sha}}"'
    files = {"benchmarks/b.py": TRACK_COST, "perfwatch.toml": settings}
    good, missing, bad = (project.commit(files | {"engine.py": f"COST = {cost}"}) for cost in (1, 1, 2))
    (tmp_path / missing).touch()
    found = project.json("bisect", good, bad, "--budget", "0", exits=(0, 1, 2))
    assert found["culprit"] is None
    assert "stopped" not in str(found["conclusion"])
    assert missing in str(found["conclusion"])


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"wheel": "dist/engine.whl"}, "must hold {sha}"),
        ({"wheel": "dist/{sha}"}, "ends in .whl"),
        ({"wheel": "{sha}/*.whl", "build": "make"}, "not both"),
        ({"wrapper": "docker run engine:{commit}"}, "{commit} stands for nothing"),
        ({"wrapper": "docker run 'engine"}, "No closing quotation"),
        ({"env": {"PERFWATCH_WRAPPER": "docker run"}}, "use the key `wrapper`"),
        ({"build_inputs": ["../other"]}, "a path in the repository"),
    ],
)
def test_wrong_settings_are_refused(settings, told):
    with pytest.raises(ValidationError, match=told):
        ProjectConfig.model_validate(settings)

"""Each side runs its own code, built afresh when it must be, and the user's checkout stays as it was."""

import shutil
import subprocess
import venv

import pytest

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds import cache
from tests.fixtures.project import TRACK_COST, rows


def costs(measured):
    row = rows(measured)["track_cost"]
    return pytest.approx((row.base, row.head))


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("module", ["engine.py", "src/engine/__init__.py"])
def test_the_checkout_is_never_touched(project, module):
    project.commit({module: "COST = 1", "benchmarks/b.py": TRACK_COST})
    project.commit({module: "COST = 2"})
    project.write({module: "COST = 3"})
    before = snapshot(project.root)
    assert costs(project.compare("HEAD~", "HEAD")) == (1, 2)
    assert costs(project.compare("HEAD", None)) == (2, 3)
    assert snapshot(project.root) == before


@pytest.mark.usefixtures("bare_python")
def test_the_heads_benchmarks_run_on_both_sides(project):
    project.commit({"engine.py": "COST = 1", "benchmarks/b.py": TRACK_COST})
    project.commit({"engine.py": "COST = 2", "benchmarks/b.py": TRACK_COST.replace("COST", "COST * 10")})
    assert costs(project.compare()) == (10, 20)


FINDER = """
import importlib.machinery, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [{folder!r}]) if name == "engine" else None
sys.meta_path.insert(0, Finder)
"""


def new_interpreter(folder):
    venv.create(folder, symlinks=True)
    return str(folder / "bin/python"), next(folder.glob("lib/*/site-packages"))


def interpreter_with_editable_install(folder, source, style):
    python, packages = new_interpreter(folder)
    (packages / "editable_finder.py").write_text(FINDER.format(folder=str(source)))
    (packages / "editable.pth").write_text(f"{source}\n" if style == "path" else "import editable_finder\n")
    subprocess.run([python, "-c", "import engine"], check=True, cwd=folder)
    return python


@pytest.mark.parametrize(("folder", "style"), [("src", "path"), ("python/lib", "path"), ("src", "finder")])
def test_an_editable_install_does_not_shadow_a_side(project, tmp_path, folder, style):
    module = f"{folder}/engine/__init__.py"
    project.commit({module: "COST = 1", "benchmarks/b.py": TRACK_COST})
    project.commit({module: "COST = 2"})
    project.write({module: "COST = 99"})
    python = interpreter_with_editable_install(tmp_path / "venv", project.root / folder, style)
    assert costs(project.compare(python=python)) == (1, 2)


def test_code_imported_from_the_checkout_fails_instead_of_passing(project, tmp_path):
    project.commit({"odd/engine.py": "COST = 1", "benchmarks/b.py": TRACK_COST})
    project.commit({"odd/engine.py": "COST = 2"})
    python = interpreter_with_editable_install(tmp_path / "venv", project.root / "odd", "finder")
    (row,) = project.compare(python=python).comparison.results
    assert row.verdict == "failed"
    assert "not this side's tree" in row.reason
    assert costs(project.compare(python=python, paths=["odd"])) == (1, 2)


@pytest.mark.usefixtures("bare_python")
def test_a_suite_that_edits_the_path_and_a_new_interpreter_find_their_own_side(project, monkeypatch):
    suite = """
        import pathlib, subprocess, sys
        sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "tools"))
        import helper
        def track_cost():
            return helper.COST + int(subprocess.check_output([sys.executable, "-c", "import engine"]))
    """
    project.commit({"engine.py": "print(10)", "tools/helper.py": "COST = 1", "benchmarks/b.py": suite})
    project.commit({"engine.py": "print(20)", "tools/helper.py": "COST = 2"})
    monkeypatch.setenv("PYTHONPATH", str(project.root))
    assert costs(project.compare()) == (11, 22)


@pytest.mark.usefixtures("bare_python")
def test_a_build_is_kept_until_anything_that_it_depends_on_changes(project, tmp_path, monkeypatch):
    log = tmp_path / "builds"
    build = f'echo >> {log}; echo "COST = $(cat cost) + $(sh extra.sh)" > engine.py'
    monkeypatch.setenv("EXTRA", "0")
    project.commit({"cost": "1", "extra.sh": "echo $EXTRA", "benchmarks/b.py": TRACK_COST})
    project.commit({"cost": "2"})
    for _ in range(2):
        assert costs(project.compare(build=build)) == (1, 2)
    assert len(log.read_text()) == 2

    assert costs(project.compare(build=build.replace("+", "* 2 +"))) == (2, 4)
    monkeypatch.setenv("EXTRA", "10")
    assert costs(project.compare(build=build)) == (11, 12)
    for cost in (3, 4):
        project.write({"cost": str(cost)})
        assert costs(project.compare("HEAD", None, build=build)) == (12, 10 + cost)


def test_each_commit_gets_the_dependencies_that_it_pins(project):
    settings = """
        build = "python -m venv --without-pip .venv && cp pinned $(echo .venv/lib/*/site-*)/engine.py"
        python = ".venv/bin/python"
    """
    files = {"perfwatch.toml": settings, "benchmarks/b.py": TRACK_COST}
    project.commit(files | {"pinned": "COST = 1"})
    project.commit({"pinned": "COST = 2"})
    measured = project.compare()
    assert costs(measured) == (1, 2)
    assert "package:pytest" not in measured.head.environment


@pytest.mark.usefixtures("bare_python")
def test_a_build_that_fails(project):
    project.commit({"engine.py": "COST = 1", "benchmarks/b.py": TRACK_COST, "build.sh": ""})
    project.commit({"build.sh": "echo no such compiler; exit 3"})
    broken = rows(project.compare(build="sh build.sh"))["track_cost"]
    assert (broken.verdict, broken.newly_failed) == ("failed", True)
    assert "exited with 3:\nno such compiler" in broken.reason
    assert rows(project.compare("HEAD", "HEAD~", build="sh build.sh"))["track_cost"].verdict == "new"
    with pytest.raises(PerfwatchError, match=r"neither side builds.*build_timeout"):
        project.compare(build="sleep 100", build_timeout=0.2)


@pytest.mark.usefixtures("bare_python")
def test_sides_share_no_compile_cache_and_see_no_credentials(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PERFWATCH_TOKEN", "secret")
    suite = f"""
        import os
        def track_cost():
            print(os.environ["TRITON_CACHE_DIR"], file=open("{tmp_path}/seen", "a"))
            return 1 + ("PERFWATCH_TOKEN" in os.environ)
    """
    project.commit({"benchmarks/b.py": suite})
    assert costs(project.compare("HEAD")) == (1, 1)
    assert len(set((tmp_path / "seen").read_text().split())) == 2


def test_the_cache_serves_no_half_filled_folder_and_evicts_none_in_use(tmp_path, monkeypatch):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(cache, "CHECKOUTS_KEPT", 1)
    with pytest.raises(KeyboardInterrupt), cache.cached_folder(tmp_path, "first", interrupted):
        pass
    with cache.cached_folder(tmp_path, "first", lambda _: None) as first:
        assert not (first / "half").exists()
        with cache.cached_folder(tmp_path, "second", lambda _: None):
            assert first.exists()
    with cache.cached_folder(tmp_path, "third", lambda _: None):
        assert not first.exists()


def test_an_installed_copy_of_the_trees_package_is_not_measured_in_its_place(project, tmp_path):
    project.commit({"python/engine/__init__.py": "COST = 1", "benchmarks/b.py": TRACK_COST})
    project.commit({"python/engine/__init__.py": "COST = 2"})
    python, packages = new_interpreter(tmp_path / "venv")
    shutil.copytree(project.root / "python", packages, dirs_exist_ok=True)
    (row,) = project.compare(python=python).comparison.results
    assert row.verdict == "failed"
    assert 'set paths = ["python"]' in row.reason
    assert costs(project.compare(python=python, paths=["python"])) == (1, 2)
    assert (
        "imported no module from the measured tree"
        in project.compare(python=python, paths=["."]).comparison.notes[0]
    )


def test_a_build_that_installs_into_the_shared_interpreter_is_refused_every_time(project, tmp_path):
    python, packages = new_interpreter(tmp_path / "venv")
    project.commit(
        {"engine-1.dist-info/METADATA": "Name: engine\nVersion: 1\n", "benchmarks/b.py": TRACK_COST}
    )
    for _ in range(2):
        with pytest.raises(PerfwatchError, match="which both sides share"):
            project.compare("HEAD", python=python, build=f"cp -r engine-1.dist-info {packages}")

"""--help, init, doctor and demo."""

import itertools
import json
import re
import subprocess
import sys
import tomllib
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

from perfwatch.measure.progress import silent
from perfwatch.measure.trials import schedule
from perfwatch.settings import Settings
from perfwatch.tracking.archive import open_archive
from perfwatch.tracking.first_steps import demo, demo_commits, scratch


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "perfwatch", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "perfwatch.cli.serve" in imported
    assert not imported & {"torch", "numpy", "scipy", "sqlalchemy", "fastapi", "uvicorn", "perfwatch.server"}


def test_init_starts_a_suite_that_runs_and_overwrites_nothing(project):
    project.commit({"README": ""})
    assert "Wrote benchmarks/example.py" in project.perfwatch("init").stdout
    results = project.json("compare", "HEAD", "--budget", "0", "--threshold", "90%", exits=(0, 2))["results"]
    assert [(row["processes"], row["verdict"] == "skipped") for row in results] == [
        (4, False),
        (4, False),
        (0, True),
    ]

    project.write({"benchmarks/example.py": "mine", "perfwatch.toml": "# mine"})
    assert "Wrote" not in project.perfwatch("init").stdout
    assert (project.root / "benchmarks/example.py").read_text() == "mine"


def test_doctor_measures_noise_and_says_what_is_missing_or_broken(project):
    project.commit({"perfwatch.toml": "threshold = 5"})
    found = {finding["subject"]: finding for finding in project.json("doctor", exits=2)["findings"]}
    assert (found["suite"]["state"], found["storage"]["state"]) == ("broken", "ok")
    assert found["energy"]["detail"] == "unavailable: no GPU"
    assert "4 processes a side" in found["cpu noise"]["detail"]


def test_without_torch_the_demo_says_what_to_install(perfwatch, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    ended = perfwatch("demo")
    stated = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert ended.exit_code == 2
    assert f"{sys.executable} -m pip install '{stated['optional-dependencies']['suites'][0]}'" in ended.stderr


def test_each_commit_of_the_demo_edits_the_reference_code(tmp_path):
    for base, head in itertools.pairwise(demo_commits.build_repository(tmp_path)):
        edited = head.paths_changed_since(base)
        assert edited
        assert all(name.startswith("suites/reference/") for name in edited)


def test_a_scratch_commit_keeps_an_earlier_date_only_if_it_is_the_same_commit(tmp_path, monkeypatch):
    def commit(folder, text, like=None):
        return scratch.commit(scratch.create_repository(tmp_path / folder), "Add", {"a": text}, like).commit()

    with monkeypatch.context() as patch:
        patch.setattr(
            scratch, "datetime", SimpleNamespace(now=lambda zone: datetime(2020, 1, 1, tzinfo=zone))
        )
        earlier = commit("first", "1")
    assert commit("same", "1", earlier) == earlier
    other = commit("other", "2", earlier)
    assert other.time > earlier.time
    assert not other.ancestors


def test_the_demo_finds_its_speed_up_and_its_slowdown(perfwatch, tmp_path, monkeypatch):
    # Two blocks settle changes this large. On a busy machine the unchanged cases would use up every budget.
    monkeypatch.setattr(schedule, "LOOKS", schedule.LOOKS[:2])
    monkeypatch.setattr(demo, "KERNELS", re.compile(demo.KERNELS.pattern.replace("RmsNorm", "LeftOut")))
    monkeypatch.chdir(tmp_path)
    done = perfwatch("demo", "--no-serve")
    assert done.exit_code == 0, done.stderr
    _, harmless, speed_up, slowdown = done.stdout.split(" of 3: ")
    assert "failed" not in done.stdout
    assert "processes a side" in harmless
    assert "improvement" in speed_up
    assert "Regressed" in slowdown
    assert "$/M tokens" in slowdown
    assert "assumed $0.10 an hour" in slowdown
    assert "/overview?project=perfwatch-demo" in done.stderr

    (alert,) = json.loads(perfwatch("alerts", "--json").stdout)
    runs = map(json.loads, perfwatch("export").stdout.splitlines())
    commit_of = {run["commit"]["subject"]: run["commit"]["sha"] for run in runs}
    # Other tests share the cores, and their noise can add the neighbouring commits.
    assert commit_of[demo_commits.SLOWDOWN.subject] in alert["suspects"]
    assert alert["impact"]["dollars_per_month"] > 0
    assert alert["summary"] in slowdown
    costs = json.loads(perfwatch("cost", "--json").stdout)
    assert [cost["per_million_tokens"] > 0 for cost in costs] == [True] * 3
    assert json.loads(perfwatch("cost", "--month", "--json").stdout)["dollars"] > 0

    # A second demo makes the same commits, so it adds to this history and starts no other.
    with demo.open_demo(tmp_path, tmp_path / "again", open_archive(Settings()), Settings(), silent) as again:
        assert again.history[-1].sha == costs[0]["commit"]

"""init, doctor and demo."""

import itertools
import subprocess
import sys

from perfwatch.tracking import demo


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


def test_each_commit_of_the_demo_edits_the_reference_code(tmp_path):
    for base, head in itertools.pairwise(demo.build_repository(tmp_path, price=1)):
        edited = head.repository.git("diff", "--name-only", base.sha, head.sha).split()
        assert edited
        assert all(name.startswith("suites/reference/") for name in edited)


def test_the_demo_finds_its_speed_up_and_its_slowdown(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "perfwatch", "demo", "--no-serve"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    _, harmless, speed_up, slowdown = done.stdout.split(" of 3: ")
    assert "failed" not in done.stdout
    assert "processes a side" in harmless
    assert "improvement" in speed_up
    assert "Regressed" in slowdown
    assert "$/M tokens" in slowdown

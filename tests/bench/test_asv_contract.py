"""asv suites run under perfwatch, and perfwatch's suites run under asv."""

import json
import subprocess
import sys

import numpy as np
import pytest

from perfwatch.model.fields import case_name
from perfwatch.tracking.first_steps.demo_commits import reference_files
from perfwatch.tracking.first_steps.scratch import template

ORDINARY = {
    "bench/__init__.py": "",
    "bench/common.py": "SIZES = [10, 20]",
    "bench/nested/__init__.py": "",
    "bench/nested/values.py": """
        from asv_runner.benchmarks.mark import SkipNotImplemented, parameterize
        from asv_runner.benchmarks.mark import skip_benchmark, skip_for_params

        from ..common import SIZES

        class Grid:
            params = (SIZES, ["a", None])
            param_names = ["size", "mode"]
            unit = "ms"

            def setup(self, size, mode):
                if (size, mode) == (20, None):
                    raise NotImplementedError("too slow")
                self.doubled = 2 * size

            def track_doubled(self, size, mode):
                return self.doubled

        class Cached:
            def setup_cache(self):
                with open("data.txt", "w") as file:
                    file.write("40")
                return {"extra": 2}

            def track_sum(self, cache):
                return int(open("data.txt").read()) + cache["extra"]

        @skip_for_params([(2,)])
        @parameterize({"n": [1, 2]})
        def track_marked(n):
            return n

        @skip_benchmark
        def track_never():
            return 1

        def track_gives_up():
            raise SkipNotImplemented("not today")

        def track_renamed():
            return 7
        track_renamed.benchmark_name = "custom.track_seven"
        track_renamed.version = "2"

        def mem_list():
            return [0] * 1000
    """,
    "bench/times.py": """
        import time

        warmup_time = 0

        class TimeSuite:
            def setup(self):
                time.sleep(0.1)

            def time_sleep(self):
                time.sleep(0.002)

        class UsesUpItsInput:
            number, repeat, rounds = 1, 2, 1

            def setup(self):
                self.items = [1]

            def time_pop(self):
                self.items.pop()

        def timeraw_sleep():
            return "time.sleep(0.002)", "import time"
        timeraw_sleep.number, timeraw_sleep.repeat, timeraw_sleep.rounds = 1, 2, 1

        def peakmem_buffer():
            b"x" * 200_000_000
    """,
}


def asv_results(project, benchmark_dir, pattern="."):
    """Real `asv run` in this interpreter: each benchmark's values, one for each case."""
    settings = {
        "version": 1,
        "project": "engine",
        "repo": ".",
        "branches": ["main"],
        "benchmark_dir": benchmark_dir,
        "environment_type": "existing",
    }
    sha = project.commit({"asv.conf.json": json.dumps(settings), ".gitignore": "results\nenv\n__pycache__"})
    home = project.root.parent / "asv-home"
    home.mkdir()
    for command in (
        ["machine", "--yes"],
        ["run", "--python=same", "--quick", "-e", "--set-commit-hash", sha, "--bench", pattern],
    ):
        done = subprocess.run(
            [sys.executable, "-m", "asv", *command],
            cwd=project.root,
            env={
                "HOME": str(home),
                "PATH": "/usr/bin:/bin",
                "CUDA_VISIBLE_DEVICES": "",
                "OMP_NUM_THREADS": "1",
            },
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
    (file,) = project.root.glob(f"results/*/{sha[:8]}*.json")
    return {name: columns[0] for name, columns in json.loads(file.read_text())["results"].items()}


@pytest.mark.usefixtures("in_process", "few_rounds")
def test_an_ordinary_asv_suite_runs_unchanged_and_agrees_with_asv(project):
    project.write(ORDINARY)
    theirs = asv_results(project, "bench")
    (run,) = project.json("run", "HEAD")["runs"]
    ours = {case_name(result["benchmark"], result["params"]): result for result in run["results"]}
    values = {name: np.median(result["trials"]) for name, result in ours.items() if result["status"] == "ok"}

    assert {result["benchmark"] for result in run["results"]} == set(theirs)
    assert {name: result["reason"] for name, result in ours.items() if name not in values} == {
        "nested.values.Grid.track_doubled(size=20, mode=None)": "too slow",
        "nested.values.track_marked(n=2)": "listed in skip_params",
        "nested.values.track_gives_up": "not today",
    }
    assert {result["status"] for result in run["results"]} == {"ok", "skipped"}
    assert values["nested.values.Grid.track_doubled(size=20, mode=a)"] == pytest.approx(0.040)  # ms, as s
    assert ours["custom.track_seven"]["version"] == "2"
    for name in ("nested.values.Cached.track_sum", "custom.track_seven", "nested.values.mem_list"):
        assert [values[name]] == theirs[name]
    assert [values["times.peakmem_buffer"]] == pytest.approx(theirs["times.peakmem_buffer"], rel=0.15)
    for name in ("times.TimeSuite.time_sleep", "times.timeraw_sleep"):
        assert 0.002 <= values[name] < 0.1

    # What asv wrote goes into the series that perfwatch goes on with.
    imported = json.loads(project.perfwatch("import", "results", "--dry-run").stdout)
    assert imported["testbed"] == run["testbed"]
    series = [
        {
            (case_name(r["benchmark"], r["params"]), r["metric"], r["unit"])
            for r in each["results"]
            if r["gating"]
        }
        for each in (imported, run)
    ]
    assert series[0] == series[1]


def test_asv_runs_the_bundled_suite_and_declared_benchmarks(project):
    declared = """
        from perfwatch import bench

        @bench.case(metrics={"first": bench.Metric("ms"), "second": bench.Metric("W", None)})
        def track_two():
            return {"second": 2, "first": 1}

        @bench.command(needs=bench.Needs(gpus=1))
        def track_wrapped():
            return ["build/bench", "--json", "{output}"]
    """
    extras = {
        "suites/benchmarks/declared.py": declared,
        "suites/benchmarks/example.py": template("example.py"),
    }
    project.write(reference_files() | extras)
    # asv imports torch anew for each case, so one of each kind has to do.
    chosen = r"declared|Matmul|SwiGlu|AllReduce.*64|Batching.*continuous"
    results = asv_results(project, "suites/benchmarks", chosen)
    assert results.pop("declared.track_two") == [1]
    assert np.isnan(results.pop("declared.track_wrapped")).all()
    assert np.isnan(np.array(results.pop("example.Matmul.time_matmul", [None]), dtype=float)).all()  # no GPU
    ran = {name: (np.array(values or [None], dtype=float) > 0).tolist() for name, values in results.items()}
    assert ran == {
        "rows.SwiGlu.time_swiglu": [True, False],
        "collective.AllReduce.time_all_reduce": [False, False],
        "traffic.Batching.time_serve": [False, False, True],
    }

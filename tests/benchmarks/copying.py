"""How long `perfwatch project copy` takes, and how much memory.

    python -m tests.benchmarks.copying

Copies a synthetic project from SQLite into a throwaway Postgres that holds another, and back.
"""

import os
import random
import sys
import tempfile
import time
from contextlib import closing

import psutil

from perfwatch.store.database import Database
from perfwatch.tracking.archive import DatabaseArchive
from tests.fixtures.database import running_postgres
from tests.fixtures.documents import result, run, sha

RUNS, CASES, TRIALS, SAMPLES, ANCESTORS = 400, 500, 4, 10, 50


def synthetic_run(number):
    noise = random.Random(number)
    results = [
        result(
            benchmark="synthetic.time_nothing",
            params={"case": case},
            trials=[[noise.gauss(1e-3, 1e-5) for _ in range(SAMPLES)] for _ in range(TRIALS)],
        )
        for case in range(CASES)
    ]
    commit = {"sha": sha(number), "ancestors": [sha(number - back) for back in range(1, ANCESTORS + 1)]}
    return run(project="synthetic", testbed={"name": "synthetic"}, commit=commit, results=results)


def store(url, runs):
    with closing(Database.open(url)) as database:
        DatabaseArchive(database).save_runs(runs)


def measure(label, source, target):
    command = [sys.executable, "-m", "perfwatch", "project", "copy", "--project", "synthetic", "--to", target]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, env=os.environ | {"PERFWATCH_DATABASE_URL": source}) as process:
        while process.poll() is None:
            peak, used = max(peak, process.memory_info().rss), process.cpu_times()
            time.sleep(0.05)
    assert process.returncode == 0
    seconds = time.perf_counter() - started
    print(f"{label}: {seconds:.1f} s, {used.user + used.system:.1f} s of its own CPU, {peak / 1e6:.0f} MB")


def main():
    print(f"{RUNS * CASES:,} synthetic results of {TRIALS} trials × {SAMPLES} samples")
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres("on") as cluster,
        cluster.database() as url,
    ):
        source = f"sqlite:///{folder}/source.db"
        store(source, map(synthetic_run, range(RUNS)))
        store(url, [run()])
        measure("SQLite to Postgres", source, url)
        measure("Postgres to SQLite", url, f"sqlite:///{folder}/back.db")


if __name__ == "__main__":
    main()

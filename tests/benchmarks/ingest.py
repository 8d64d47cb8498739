"""How fast synthetic results are stored, and how much room they take.

    python -m tests.benchmarks.ingest

Uses a temporary SQLite file and a throwaway Postgres, and prints a Markdown table.
"""

import json
import random
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import text

from perfwatch.model.run import Run
from perfwatch.store import runs
from perfwatch.store.database import Database
from tests.fixtures.database import running_postgres
from tests.fixtures.documents import document, result, sha

RUNS, CASES, TRIALS, SAMPLES, ANCESTORS = 200, 500, 4, 10, 50

SIZES = {
    "sqlite": "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY tbl_name",
    "postgresql": "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables",
}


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
    return json.dumps(
        document(project="synthetic", testbed={"name": "synthetic"}, commit=commit, results=results)
    )


def measure(url):
    """Times what an upload does, without HTTP: parse, validate, store and commit."""
    seconds = 0
    with closing(Database.open(url)) as database:
        for body in map(synthetic_run, range(RUNS)):
            started = time.perf_counter()
            with database.writing() as connection:
                runs.save(connection, Run.model_validate_json(body))
            seconds += time.perf_counter() - started
        with database.reading() as connection:
            dialect = connection.dialect
            sizes = dict(connection.execute(text(SIZES[dialect.name])).all())
    totals = sizes.pop("results"), sizes.pop("samples"), sum(sizes.values())
    version = ".".join(map(str, dialect.server_version_info))
    count = RUNS * CASES
    print(
        f"| {dialect.name} {version} | {count / seconds:,.0f} |",
        *(f"{size / count:.0f} |" for size in totals),
    )


def main():
    print(
        f"{RUNS * CASES:,} synthetic results of {TRIALS} trials × {SAMPLES} samples; bytes include indexes\n"
    )
    print("| database | results a second | summary bytes | sample bytes | other bytes |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        measure(f"sqlite:///{Path(folder) / 'results.db'}")
    with running_postgres(fsync="on") as postgres, postgres.database() as url:
        measure(url)


if __name__ == "__main__":
    main()

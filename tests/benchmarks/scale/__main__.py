"""The service on Postgres with a million synthetic results and then ten, each figure beside a baseline.

    python -m tests.benchmarks.scale [MILLIONS ...]

Prints Markdown tables. It takes about a quarter of an hour, and 3 GB in /tmp.
"""

import re
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psycopg

from perfwatch.store.database import Database
from tests.benchmarks.scale.history import PROJECT, RESULTS_A_COMMIT, TESTBEDS, History
from tests.benchmarks.scale.measures import Bench
from tests.benchmarks.scale.reanalysis import reanalysis
from tests.benchmarks.scale.room import bytes_a_result, recorded_results
from tests.fixtures.database import running_postgres
from tests.fixtures.server import serving

BURST_COMMITS, STEADY_COMMITS, READINGS = 20, 20, 100


def figures(bench, server):
    yield "Analysing all of it, from the service's start", f"{bench.until_analysed():.1f} s"
    yield "Bytes a result, indexes included", f"{bytes_a_result(bench.postgres):.0f}"
    yield from beside_bare_sql("at rest", bench.quiet_readings(READINGS))
    yield "The page that judges two commits' 1,000 cases", f"{bench.contrast_page() * 1e3:.0f} ms"

    bench.history.plant_step(bench.history.commits + 2)
    readings, lags = bench.steady(STEADY_COMMITS)
    yield from beside_bare_sql("with a run every second", readings)
    yield (
        f"From a run's answer to its analysis, over {STEADY_COMMITS * TESTBEDS} such runs",
        f"{statistics.median(lags):.1f} s, at most {max(lags):.1f} s, the last {lags[-1]:.1f} s",
    )

    for senders, title in ((1, "one sender"), (3, "three senders")):
        yield f"Results a second, from {title}", f"{bench.ingest(BURST_COMMITS, senders):,.0f}"
        behind = bench.until_analysed()
    yield "The same rows by bare COPY", f"{bench.bare_ingest(BURST_COMMITS):,.0f}"
    yield f"From the end of {BURST_COMMITS * TESTBEDS} runs at once to their analysis", f"{behind:.1f} s"
    yield "Planted commits named", "{} of {}, and {} others".format(*bench.alerts())
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    yield "The service's peak memory", f"{int(re.search(r'VmHWM:.(.+) kB', status)[1]) * 1024 / 1e6:.0f} MB"


def beside_bare_sql(when, readings):
    for name, title in (("history", "A 1,000-point history"), ("comparison", "A 200-case comparison")):
        (own, slow), bare = np.quantile(readings[name], [0.5, 0.95]), np.median(readings[f"bare {name}"])
        told = f"{own * 1e3:.1f} ms ({slow * 1e3:.0f}); bare {bare * 1e3:.1f} ms; {own / bare:.1f}×"
        yield f"{title}, {when}", told


def measure(history, url, millions, folder):
    started = time.perf_counter()
    with closing(Database.open(url)) as database, psycopg.connect(url, autocommit=True) as postgres:
        history.load(database, round(millions * 1e6 / RESULTS_A_COMMIT))
        # As autovacuum would have left years of results, and with nothing analysed.
        for statement in ("DELETE FROM analyses", "VACUUM ANALYZE", "CHECKPOINT"):
            postgres.execute(statement)
        print(f"{millions:g}M loaded in {time.perf_counter() - started:.0f} s", file=sys.stderr)
        with serving(url, folder) as server, server.client(PROJECT) as client:
            for title, figure in figures(Bench(history, database, postgres, client), server):
                print(f"  {title}: {figure}", file=sys.stderr)
                yield title, figure
            assert "Traceback" not in server.log.read_text(), server.log.read_text()


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")
    print(flush=True)


def main(sizes):
    with running_postgres(fsync="on") as cluster, tempfile.TemporaryDirectory() as folder:
        with cluster.database() as url:
            history = History()
            columns = [dict(measure(history, url, millions, Path(folder))) for millions in sizes]
        rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
        print_table(["", *(f"{millions:g}M results" for millions in sizes)], rows)
        print_table(
            ["Recorded on an H100", "Results a run", "Samples a result", "Bytes a result"],
            recorded_results(cluster),
        )
        print_table(
            ["200 series × 1,000 commits", "Seconds", "Times as fast"], reanalysis(cluster, Path(folder))
        )


if __name__ == "__main__":
    main(sorted(map(float, sys.argv[1:])) or [1, 10])

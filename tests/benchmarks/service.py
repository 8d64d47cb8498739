"""How long the service takes to analyse and show a large synthetic history on Postgres.

    python -m tests.benchmarks.service

Prints a Markdown table. The planted step must come out as one alert that holds exactly its series.
"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
from sqlalchemy import text

from perfwatch.store import runs
from perfwatch.store.database import Database
from tests.fixtures.database import running_postgres
from tests.fixtures.documents import sha
from tests.fixtures.history import PROJECT, reading, run_at
from tests.fixtures.server import serving

SERIES, COMMITS, SLOWER_SERIES, CULPRIT, CASES_IN_A_RUN = 5000, 200, 2000, 150, 200

# The first run's results again, 0.5% noisy, and some 5% slower. Uploading a million would take ten minutes.
COPY = f"""
INSERT INTO results (value, run_id, series_id, definition_id, trial_count, status)
SELECT value * (1 + 0.01 * (random() + random() + random() - 1.5))
             * CASE WHEN series_id <= {SLOWER_SERIES} AND :commit >= {CULPRIT} THEN 1.05 ELSE 1 END,
       :run, series_id, definition_id, 1, 0
FROM results WHERE run_id = 1
"""


def readings(count, value=1.0):
    return [reading(value, params={"case": str(number)}) for number in range(count)]


def load(url):
    with closing(Database.open(url)) as database, database.writing() as connection:
        connection.execute(text("SELECT setseed(0)"))
        runs.save(connection, run_at(0, readings(SERIES)))
        for commit in range(1, COMMITS):
            saved = runs.save(connection, run_at(commit, []))
            connection.execute(text(COPY), {"run": saved.row_id, "commit": commit})
        connection.execute(text("ANALYZE"))


def measure(server, client):
    def get(route, **query):
        return client.get(f"/api/v1/{route}", params={"project": PROJECT, **query}).raise_for_status().json()

    def until_analysed():
        started = time.perf_counter()
        while (project := get("project"))["analysed_revision"] < project["revision"]:
            time.sleep(0.2)
        return time.perf_counter() - started

    def timed(route, **query):
        seconds = []
        for _ in range(5):
            started = time.perf_counter()
            get(route, **query)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds)

    yield f"Analyse all {SERIES:,} series", until_analysed()
    alerts = get("alerts")["items"]
    print("alerts:", [(alert["commit"] == sha(CULPRIT), alert["counts"]) for alert in alerts])
    yield "List the alerts", timed("alerts")
    yield "1,000 of an alert's changes", timed(f"alerts/{alerts[0]['number']}/changes", limit=1000)
    yield "A page of 100 series", timed("series")
    yield "One series' points", timed("series/1/points")
    client.post("/api/v1/runs", content=run_at(COMMITS, readings(CASES_IN_A_RUN, 1.05)).model_dump_json())
    yield f"From a run of {CASES_IN_A_RUN} cases to its analysis", until_analysed()
    print(f"server's memory: {psutil.Process(server.process.pid).memory_info().rss / 1e6:.0f} MB")


def main():
    with (
        running_postgres(fsync="on") as postgres,
        postgres.database() as url,
        tempfile.TemporaryDirectory() as folder,
    ):
        load(url)
        with serving(url, Path(folder)) as server, server.client(PROJECT) as client:
            rows = [f"| {what} | {seconds:.2f} s |" for what, seconds in measure(server, client)]
    print("| What | Time |", "| --- | --- |", *rows, sep="\n")


if __name__ == "__main__":
    main()

"""What is timed on a running service, each beside what bare psycopg takes for the same rows."""

import itertools
import statistics
import time
from bisect import bisect_left
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psycopg

from perfwatch.store import runs
from tests.benchmarks.scale.history import (
    CASES,
    PROJECT,
    RESULTS_A_COMMIT,
    TESTBEDS,
    History,
    copy_rows,
    empty_run,
    identities_of,
    judged_comparison,
)
from tests.fixtures.documents import sha

POINTS = 1000
# As a plain join it reads all the runs, and takes three times as long at 10M results.
BARE_HISTORY = f"""
SELECT sha, time, subject, status, value, spread, reason
FROM (SELECT * FROM results WHERE series_id = %s ORDER BY run_id DESC LIMIT {POINTS}) AS newest,
LATERAL (
    SELECT sha, time, subject FROM runs JOIN commits ON commits.id = commit_id WHERE runs.id = run_id LIMIT 1
) AS described
ORDER BY run_id
"""
BARE_COMPARISON = """
SELECT verdicts.*, benchmark, params
FROM comparisons JOIN verdicts ON comparison_id = comparisons.id JOIN cases ON cases.id = case_id
WHERE public_id = %s ORDER BY position
"""


@dataclass
class Bench:
    history: History
    database: object
    postgres: psycopg.Connection
    client: object

    def get(self, route, **query):
        return self.client.get(f"/api/v1/{route}", params={"project": PROJECT, **query}).raise_for_status()

    def upload(self, document, route="runs"):
        answer = self.client.post(f"/api/v1/{route}", content=document)
        assert answer.status_code == 201, answer.text

    def revisions(self):
        """The project's, and that of its analysis."""
        query = "SELECT revision, coalesce((SELECT revision FROM analyses), 0) FROM projects"
        return self.postgres.execute(query).fetchone()

    def until_analysed(self):
        started = time.perf_counter()
        while len(set(self.revisions())) > 1:
            time.sleep(0.05)
        return time.perf_counter() - started

    def ingest(self, commits, senders):
        """Results a second. Each sender waits for its answer."""
        documents = [self.history.document(*run) for run in self.history.next_runs(commits)]
        with ThreadPoolExecutor(senders) as pool:
            return commits * RESULTS_A_COMMIT / _seconds(lambda: list(pool.map(self.upload, documents)))

    def bare_ingest(self, commits):
        """Into the same tables, with keys checked and a transaction a run. They stay out of history."""
        identities, seconds = identities_of(self.postgres), 0
        for commit, testbed in itertools.product(range(self.history.commits)[-commits:], range(TESTBEDS)):
            with self.database.writing() as connection:
                run_id = runs.save(connection, empty_run(commit, testbed, dirty=True)).row_id
            rows = self.history.rows(commit, testbed, run_id, identities[testbed])
            started = time.perf_counter()
            with self.postgres.transaction():
                copy_rows(self.postgres, *rows)
            seconds += time.perf_counter() - started
        self.postgres.execute("DELETE FROM runs WHERE dirty")
        return commits * RESULTS_A_COMMIT / seconds

    def readings(self):
        """Endless, as pairs of a name and its seconds. No series is read twice, so no cache has it."""
        judged = judged_comparison()
        self.upload(judged.model_dump_json(), "comparisons")
        named = judged.comparison.id
        assert len(self.get(f"comparisons/{named}").json()["results"]) == CASES
        assert len(self.get("series/1/points", last=POINTS).json()["items"]) == POINTS
        series = (1 + 37 * number % RESULTS_A_COMMIT for number in itertools.count(self.history.commits))

        def fetch(query, key):
            return self.postgres.execute(query, [key]).fetchall()

        while True:
            yield "history", _seconds(self.get, f"series/{next(series)}/points", last=POINTS)
            yield "bare history", _seconds(fetch, BARE_HISTORY, next(series))
            yield "comparison", _seconds(self.get, f"comparisons/{named}")
            yield "bare comparison", _seconds(fetch, BARE_COMPARISON, named)

    def quiet_readings(self, count):
        return _by_name(itertools.islice(self.readings(), 4 * count))

    def contrast_page(self):
        """The dashboard's comparison of two commits' history runs, which judges every testbed's cases."""
        base, head = sha(self.history.commits - 100), sha(self.history.commits - 1)
        query = {"project": PROJECT, "base": base, "head": head}
        return statistics.median(
            _seconds(lambda: self.client.get("/compare", params=query).raise_for_status()) for _ in range(7)
        )

    def steady(self, commits, pause=0.04):
        """With a run every second: the readings, and each run's seconds from its answer to its analysis."""
        documents = [self.history.document(*run) for run in self.history.next_runs(commits)]
        readings, taken, analysed = self.readings(), [], []
        next(readings)
        first = self.revisions()[0] + 1

        def feed():
            started, answered = time.perf_counter(), []
            for number, document in enumerate(documents):
                time.sleep(max(0, started + number - time.perf_counter()))
                self.upload(document)
                answered.append(time.perf_counter())
            return answered

        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(feed)
            while not (
                feeding.done() and (feeding.exception() or analysed[-1][0] >= first + len(documents) - 1)
            ):
                if not feeding.done():
                    taken.append(next(readings))
                analysed.append((self.revisions()[1], time.perf_counter()))
                time.sleep(pause)
        lags = [
            analysed[bisect_left(analysed, (revision, 0))][1] - answered
            for revision, answered in enumerate(feeding.result(), first)
        ]
        return _by_name(taken), lags

    def alerts(self):
        """How many planted commits were named, how many were planted, and how many others were blamed."""
        blamed = {alert["commit"] for alert in self.get("alerts", limit=1000).json()["items"]}
        planted = set(map(sha, self.history.steps(self.history.commits)))
        return len(blamed & planted), len(planted), len(blamed - planted)


def _seconds(work, *arguments, **named):
    started = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - started


def _by_name(readings):
    seconds = defaultdict(list)
    for name, taken in readings:
        seconds[name].append(taken)
    return seconds

"""One project's synthetic history: five testbeds measure 200 cases at every commit."""

import json
import random
from datetime import UTC, datetime, timedelta

import numpy as np
from sqlalchemy import insert, select, update

from perfwatch.model.run import ANCESTORS_RECORDED, Run
from perfwatch.store import runs, tables
from perfwatch.store.interning import digest_of
from perfwatch.store.packing import pack
from tests.fixtures.documents import comparison, row, sha

PROJECT = "synthetic"
TESTBEDS, CASES, TRIALS, SAMPLES = 5, 200, 2, 5
RESULTS_A_COMMIT = TESTBEDS * CASES
PROCESS_NOISE, SAMPLE_NOISE = 0.005, 0.002
STEP, STEP_CASES, STEP_EVERY = 1.05, 20, 500
DRIVER_EVERY = 700
FIRST_COMMIT = datetime(2024, 1, 1, tzinfo=UTC)

RESULT_COLUMNS = {
    **dict.fromkeys(("run_id", "series_id", "definition_id"), "int4"),
    **dict.fromkeys(("value", "spread"), "float8"),
    "trial_count": "int4",
    "status": "int2",
}
SAMPLE_COLUMNS = {"run_id": "int4", "series_id": "int4", "packed": "bytea"}


class History:
    def __init__(self):
        self.commits = 0  # that have been given out
        self._surprises = []

    def plant_step(self, commit):
        self._surprises.append(commit)

    def steps(self, before):
        """The commits that slow some cases down, on every testbed."""
        regular = range(STEP_EVERY // 2, before, STEP_EVERY)
        return sorted([*regular, *(commit for commit in self._surprises if commit < before)])

    def next_runs(self, commits):
        """The commit and the testbed of each."""
        self.commits += commits
        return [
            (at, testbed) for at in range(self.commits - commits, self.commits) for testbed in range(TESTBEDS)
        ]

    def samples(self, commit, testbed):
        """By case, trial and sample."""
        levels = np.linspace(1e-3, 1e-2, CASES)
        for step in self.steps(commit + 1):
            levels[random.Random(step).sample(range(CASES), STEP_CASES)] *= STEP
        noise = np.random.default_rng([commit, testbed])
        processes = levels[:, None] * noise.normal(1, PROCESS_NOISE, (CASES, TRIALS))
        return processes[..., None] * noise.normal(1, SAMPLE_NOISE, (CASES, TRIALS, SAMPLES))

    def document(self, commit, testbed):
        results = [
            {**_case(case), "metric": "time", "unit": "s", "trials": trials}
            for case, trials in enumerate(self.samples(commit, testbed).tolist())
        ]
        return json.dumps(_header(commit, testbed) | {"results": results}, default=datetime.isoformat)

    def rows(self, commit, testbed, run_id, identities):
        """What an upload of that document puts in `results` and in `samples`."""
        samples = self.samples(commit, testbed)
        medians = np.median(samples, axis=2)
        summaries = zip(
            np.median(medians, axis=1).tolist(), medians.std(axis=1, ddof=1).tolist(), strict=True
        )
        return (
            [(run_id, *ids, *summary, TRIALS, 0) for ids, summary in zip(identities, summaries, strict=True)],
            [
                (run_id, ids[0], pack(trials))
                for ids, trials in zip(identities, samples.tolist(), strict=True)
            ],
        )

    def load(self, database, commits):
        """A commit in every hundred is stored as uploads are. The others get the same rows by COPY."""
        while self.commits < commits:
            with database.writing() as connection:
                for run in self.next_runs(1):
                    runs.save(connection, Run.model_validate_json(self.document(*run)))
                if copied := self.next_runs(min(-self.commits % 100, commits - self.commits)):
                    self._copy(connection, copied)

    def _copy(self, connection, copied):
        postgres = connection.connection.driver_connection
        postgres.execute("SET LOCAL session_replication_role = replica")  # checks no keys
        identities, results, samples = identities_of(postgres), [], []
        for (commit, testbed), run_id in zip(copied, _runs_like_the_last(connection, copied), strict=True):
            own = self.rows(commit, testbed, run_id, identities[testbed])
            results += own[0]
            samples += own[1]
        copy_rows(postgres, results, samples)


def _runs_like_the_last(connection, copied):
    newest = select(tables.runs).order_by(tables.runs.c.id.desc()).limit(TESTBEDS)
    models = connection.execute(newest).mappings().all()[::-1]
    new_commits = {
        commit: {"project_id": models[0].project_id, "sha": sha(commit), "parent_sha": sha(commit - 1)}
        | _described(commit)
        for commit, _ in copied
    }
    commit_ids = dict(
        zip(new_commits, _insert(connection, tables.commits, new_commits.values()), strict=True)
    )
    new_runs = []
    for commit, testbed in copied:
        digest = digest_of([commit, testbed])
        own = {"public_id": digest.hex(), "digest": digest, "commit_id": commit_ids[commit]}
        own |= {f"commit_{name}": value for name, value in _described(commit).items()}
        new_runs.append({name: value for name, value in models[testbed].items() if name != "id"} | own)
    connection.execute(update(tables.projects).values(revision=tables.projects.c.revision + len(copied)))
    return _insert(connection, tables.runs, new_runs)


def _insert(connection, table, rows):
    return connection.scalars(
        insert(table).returning(table.c.id, sort_by_parameter_order=True), list(rows)
    ).all()


def empty_run(commit, testbed, **more):
    return Run.model_validate(_header(commit, testbed) | {"results": []} | more)


def identities_of(postgres):
    """For each testbed, its cases' series and definitions."""
    query = "SELECT series_id, definition_id FROM results WHERE run_id = %s ORDER BY series_id"
    return [postgres.execute(query, [testbed + 1]).fetchall() for testbed in range(TESTBEDS)]


def copy_rows(postgres, results, samples):
    for table, columns, rows in (("results", RESULT_COLUMNS, results), ("samples", SAMPLE_COLUMNS, samples)):
        with postgres.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN BINARY") as copy:
            copy.set_types(list(columns.values()))
            for each in rows:
                copy.write_row(each)


def judged_comparison():
    return comparison([row(**_case(case)) for case in range(CASES)], PROJECT)


def _case(number):
    return {"benchmark": f"kernels.Suite{number // 10}.time_call", "params": {"size": str(number)}}


def _described(commit):
    return {
        "time": FIRST_COMMIT + timedelta(hours=commit),
        "subject": f"Make the change with the number {commit}",
    }


def _header(commit, testbed):
    return {
        "format": "perfwatch.run/1",
        "project": PROJECT,
        "commit": {
            "sha": sha(commit),
            "ancestors": [sha(each) for each in range(commit)[: -ANCESTORS_RECORDED - 1 : -1]],
            "branch": "main",
            **_described(commit),
        },
        "testbed": {"name": f"synthetic {testbed}"},
        "environment": {"host": f"host-{testbed}", "driver": f"{500 + commit // DRIVER_EVERY}.0"},
    }

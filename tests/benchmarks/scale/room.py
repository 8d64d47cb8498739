"""How much of the disk a result takes."""

import gzip
import itertools
import json
from contextlib import closing
from pathlib import Path

import psycopg

from perfwatch.model.run import Commit, Run
from perfwatch.store import runs
from perfwatch.store.database import Database
from tests.fixtures.documents import sha

RECORDED = Path(__file__).parents[2] / "recordings" / "h100_demo.json.gz"
COPIES = 1000  # so that half-filled pages count for little


def bytes_stored(postgres):
    """Of all tables, with their indexes."""
    query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    return int(postgres.execute(query).fetchone()[0])


def bytes_a_result(postgres, besides=0):
    return (bytes_stored(postgres) - besides) / postgres.execute("SELECT count(*) FROM results").fetchone()[0]


def recorded_results(cluster):
    """Real runs, stored again and again as those of new commits. What a run itself takes is counted in."""
    recorded = json.loads(gzip.decompress(RECORDED.read_bytes()))
    kinds = {
        "The demo's history, from one process": recorded["runs"],
        "Its comparisons, from four processes as an agent's runs are": [
            each[side] for each in recorded["comparisons"] for side in ("base", "head")
        ],
    }
    for title, documents in kinds.items():
        real = [Run.model_validate(document) for document in documents]
        with (
            cluster.database() as url,
            closing(Database.open(url)) as database,
            psycopg.connect(url, autocommit=True) as postgres,
        ):
            empty = bytes_stored(postgres)
            for number, run in zip(range(COPIES), itertools.cycle(real)):
                with database.writing() as connection:
                    runs.save(
                        connection, run.model_copy(update={"id": None, "commit": Commit(sha=sha(number))})
                    )
            size = bytes_a_result(postgres, empty)
        results = [result for run in real for result in run.results]
        samples = sum(len(trial) for result in results for trial in result.trials)
        yield title, f"{len(results) / len(real):.0f}", f"{samples / len(results):.0f}", f"{size:,.0f}"

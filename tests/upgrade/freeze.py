"""Keeps what this release stores, so that every later one is tested against it.

    python -m tests.upgrade.freeze NAME

Writes tests/upgrade/releases/NAME/, which is never edited afterwards. All its data is synthetic.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from pydantic_core import to_jsonable_python

from perfwatch.store.copying import copy_project
from perfwatch.store.database import Database
from perfwatch.tracking.archive import DatabaseArchive
from tests.fixtures.database import running_postgres
from tests.fixtures.history import PROJECT
from tests.fixtures.whole_project import build_whole_project, rows_of, seen_in

RELEASES = Path(__file__).parent / "releases"


def _postgres_dump(source):
    """As plain statements, which any later Postgres takes."""
    with running_postgres() as cluster, cluster.database() as url, closing(Database.open(url)) as target:
        copy_project(source, target, PROJECT, lambda *_: None)
        command = ["pg_dump", "--no-owner", "--no-privileges", "--rows-per-insert=500", url]
        lines = subprocess.check_output(command).splitlines(keepends=True)
    return b"".join(line for line in lines if not line.startswith((b"\\restrict ", b"\\unrestrict ")))


def contents(scratch):
    built = build_whole_project(scratch)
    database, now = built.fleet.database, built.fleet.now
    built.fleet.set(repository="/srv/git/engine.git")  # in place of the scratch folder
    built.fleet.think()
    expected = {
        "now": now,
        "token": built.token,
        "rows": {table: len(rows) for table, rows in rows_of(database).items()},
        "answers": seen_in(database, now, {}),
    }
    fullest = max(DatabaseArchive(database).load_runs(PROJECT), key=lambda run: len(run.results))
    yield "run.json", fullest.model_dump_json().encode() + b"\n"
    yield "expected.json.gz", json.dumps(to_jsonable_python(expected)).encode()
    yield "postgres.sql.gz", _postgres_dump(database)
    with database.reading() as connection:
        connection.exec_driver_sql("VACUUM INTO ?", (str(scratch / "frozen.db"),))
    yield "sqlite.db.gz", (scratch / "frozen.db").read_bytes()


def main(name):
    (folder := RELEASES / name).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        for file, content in contents(Path(scratch)):
            assert scratch.encode() not in content, file
            (folder / file).write_bytes(gzip.compress(content, mtime=0) if file.endswith(".gz") else content)


if __name__ == "__main__":
    main(*sys.argv[1:])

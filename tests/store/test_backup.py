"""The manual's own commands, run while the database is being written to."""

import os
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from perfwatch.store import runs
from perfwatch.store.copying import copy_project
from perfwatch.store.database import Database
from tests.fixtures.database import missing
from tests.fixtures.history import PROJECT, reading, run_at
from tests.fixtures.whole_project import rows_of

pytestmark = pytest.mark.xdist_group("whole project")

MANUAL = Path(__file__).parents[2] / "docs" / "operating.md"


def commands_under(heading):
    section = MANUAL.read_text().partition(f"### {heading}\n")[2].partition("\n### ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


def back_up_and_restore(project, heading, source_url, restored_url, folder):
    def shell(script):
        shutil.which(script.split()[0]) or missing(script.split()[0])
        variables = os.environ | {"PERFWATCH_DATABASE_URL": source_url, "RESTORED_URL": restored_url}
        subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, check=True)

    back_up, restore = commands_under(heading)
    later = run_at(0, [reading(1)], project="acme/later")
    with closing(Database.open(source_url)) as source:
        copy_project(project.fleet.database, source, PROJECT, lambda *_: None)
        committed = rows_of(source)
        with source.writing() as connection:
            runs.save(connection, later)
            shell(back_up)
    shell(restore)
    with closing(Database.open(restored_url)) as restored:
        assert all(committed.values())
        assert rows_of(restored) == committed
        with restored.writing() as connection:
            assert runs.save(connection, later).created, "and its ids follow the restored ones"


def test_postgres(whole_project, postgres, tmp_path):
    with postgres.database() as source, postgres.database() as restored:
        back_up_and_restore(whole_project, "Postgres", source, restored, tmp_path)


def test_sqlite(whole_project, tmp_path):
    source, restored = (f"sqlite:///{tmp_path / name}" for name in ("perfwatch.db", "restored.db"))
    back_up_and_restore(whole_project, "SQLite", source, restored, tmp_path)

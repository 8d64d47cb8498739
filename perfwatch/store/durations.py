"""How long cases took in a project's latest runs."""

from collections.abc import Iterator

from sqlalchemy import Connection, select

from perfwatch.model.run import Duration
from perfwatch.store.tables import runs, testbeds

RUNS_READ = 500  # of which a busy project's pull requests may fill all but a few with their quick cases


def newest_first(connection: Connection, project_id: int, testbed: str) -> Iterator[Duration]:
    """By the model too, since an agent's run is on the testbed of all its job's cards, or of its pool."""
    is_alike = (testbeds.c.label == testbed) | (runs.c.hardware["accelerator"].as_string() == testbed)
    query = (
        select(runs.c.durations)
        .join(testbeds, testbeds.c.id == runs.c.testbed_id)
        .where(runs.c.project_id == project_id, is_alike, runs.c.durations.is_not(None))
        .order_by(runs.c.id.desc())
        .limit(RUNS_READ)
    )
    for listed in connection.scalars(query.execution_options(yield_per=10)):
        yield from map(Duration.model_validate, listed)

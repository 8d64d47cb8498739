from datetime import UTC, datetime

from sqlalchemy import select, update

from perfwatch.store.projects import create_token, project_of_token
from perfwatch.store.tables import tokens


def test_a_token_names_its_project_and_is_not_stored(database):
    with database.writing() as connection:
        made = [create_token(connection, project) for project in ("a", "a", "b")]
        assert [project_of_token(connection, token) for token in (*made, "pw_guess")] == ["a", "a", "b", None]
        assert made[0].removeprefix("pw_") not in str(connection.execute(select(tokens)).all())


def test_a_revoked_token_names_nothing(database):
    with database.writing() as connection:
        token = create_token(connection, "a")
        connection.execute(update(tokens).values(revoked_at=datetime.now(UTC)))
        assert project_of_token(connection, token) is None

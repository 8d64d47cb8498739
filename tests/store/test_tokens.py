import pytest
from sqlalchemy import select

from perfwatch.errors import NotFoundError
from perfwatch.store.projects import find_project
from perfwatch.store.tables import tokens
from perfwatch.store.tokens import create_token, grant_of, revoke


def test_a_token_names_its_project_and_is_not_stored(database):
    with database.writing() as connection:
        made = [create_token(connection, project).token for project in ("a", "a", "b")]
        assert [grant_of(connection, token).project for token in made] == ["a", "a", "b"]
        assert grant_of(connection, "pw_guess") is None
        assert made[0].removeprefix("pw_") not in str(connection.execute(select(tokens)).all())


def test_only_its_own_project_revokes_a_token(database):
    with database.writing() as connection:
        made, _ = create_token(connection, "a"), create_token(connection, "b")
        with pytest.raises(NotFoundError):
            revoke(connection, find_project(connection, "b").id, made.id)
        assert grant_of(connection, made.token)
        revoke(connection, find_project(connection, "a").id, made.id)
        assert grant_of(connection, made.token) is None

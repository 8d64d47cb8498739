"""`serve`, `token`, `migrate` and `export`."""

import socket
from contextlib import closing

from perfwatch.model.run import Run
from perfwatch.store import comparisons
from perfwatch.store.database import Database
from perfwatch.tracking.archive import DatabaseArchive
from tests.fixtures.documents import document, result


def test_a_project_moves_to_another_database_by_export(
    perfwatch, database_url, shared_server, client, project_name
):
    for results in (document()["results"], [result(benchmark="größe\n", unit="µs")]):
        client.post("/api/v1/runs", json=document(project=project_name, results=results))
    token = shared_server.token(project_name)
    served = perfwatch("export", "--project", project_name, server=shared_server.url, token=token)
    assert len(served.stdout.splitlines()) == 2

    with closing(Database.open(database_url)) as database:
        for line in served.stdout.splitlines():
            assert client.post("/api/v1/runs", content=line).status_code == 200
            DatabaseArchive(database).save_run(Run.model_validate_json(line))
    assert perfwatch("export", "--project", project_name, database_url=database_url).stdout == served.stdout


def test_a_new_token_is_alone_on_stdout_and_works_at_once(perfwatch, shared_server, project_name):
    made = perfwatch("token", "create", "--project", project_name, database_url=shared_server.database_url)
    (token,) = made.stdout.splitlines()
    with shared_server.client() as client:
        client.headers["Authorization"] = f"Bearer {token}"
        answer = client.post("/api/v1/runs", json=document(project=project_name))
    assert (made.exit_code, answer.status_code) == (0, 201)


def test_serve_ends_quietly_when_terminated(server):
    with server.client() as client:
        assert client.get("/healthz").status_code == 200
    server.process.terminate()
    assert server.process.wait(30) == 0
    assert "Traceback" not in server.log.read_text()


def test_token_says_which_database_it_used_when_a_server_is_set(perfwatch):
    made = perfwatch("token", "create", "--project", "acme/engine", server="unused")
    assert made.stdout.startswith("pw_")
    assert "PERFWATCH_SERVER accepts it only if" in made.stderr


def test_migrate_creates_the_tables(perfwatch, database_url):
    assert perfwatch("migrate", database_url=database_url).exit_code == 0
    with closing(Database(database_url)) as database, database.reading() as connection:
        assert comparisons.newest(connection, None, 1) == []


def test_mistakes_get_one_line_and_status_2(perfwatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mistakes = {
            "Try another --port": perfwatch("serve", "--port", str(taken.getsockname()[1])),
            "there is no project 'typo'": perfwatch("export", "--project", "typo"),
            "--project": perfwatch("token", "create", "--project", ""),
            "PERFWATCH_DATABASE_URL": perfwatch("migrate", database_url="results.db"),
        }
    for cause, ended in mistakes.items():
        assert (ended.exit_code, ended.stdout, ended.stderr.count("\n")) == (2, "", 1)
        assert cause in ended.stderr

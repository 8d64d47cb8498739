import pytest
from fastapi.testclient import TestClient

from perfwatch.server.app import create_app

READ_ROUTES = ("/", "/api/v1/comparisons")


def test_someone_at_this_machine_reads_without_a_token(shared_server):
    with shared_server.client() as anonymous:
        for host in ("127.0.0.1", "localhost:8000", "[::1]:8000"):
            assert {anonymous.get(route, headers={"Host": host}).status_code for route in READ_ROUTES} == {
                200
            }


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Host": "under_score!.example"},
        {"Host": "["},
        {"X-Forwarded-For": "192.0.2.1"},
        {"X-Forwarded-Proto": "https"},
        {"Forwarded": "for=192.0.2.1"},
        {"Authorization": "Bearer pw_guess"},
    ],
    ids=str,
)
def test_a_request_that_may_come_from_elsewhere_needs_a_token(shared_server, headers):
    with shared_server.client() as anonymous:
        assert {anonymous.get(route, headers=headers).status_code for route in READ_ROUTES} == {401}


def test_a_token_reads_through_a_proxy(client):
    headers = {"Host": "perfwatch.example", "X-Forwarded-For": "192.0.2.1"}
    assert {client.get(route, headers=headers).status_code for route in READ_ROUTES} == {200}


def test_another_machine_cannot_pass_for_this_one(database):
    # In process, as only so can the peer's address be another machine's.
    with TestClient(create_app(database), "http://localhost", client=("192.0.2.1", 4000)) as remote:
        for route in (*READ_ROUTES, "/comparisons/a", "/api/v1/comparisons/a", "/api/v1/runs?project=a"):
            assert remote.get(route).status_code == 401
        assert remote.get("/healthz").status_code == 200

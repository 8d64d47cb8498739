"""What a supervisor sees, and what happens when it acts."""

import json
import socket
import threading
import uuid
from urllib.parse import urlsplit

import httpx2
import psycopg
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import make_url

from perfwatch.server import app, probing
from perfwatch.tracking import background
from tests.fixtures.documents import document
from tests.fixtures.history import PROJECT
from tests.fixtures.metrics import scraped
from tests.fixtures.project import wait_until


def probes(client):
    return [client.get(path).status_code for path in ("/healthz", "/readyz")]


def test_a_replica_through_an_outage_an_upgrade_and_its_end(site, postgres):
    site.serve()
    name = make_url(site.database_url).database
    with site.server.client(PROJECT) as client:
        assert probes(client) == [200, 200]

        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgres.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        wait_until(lambda: scraped(client)["worker_failures_total analysis"])
        assert probes(client) == [200, 503]
        assert scraped(client)["database_up"] == 0
        answer = client.post("/api/v1/runs", json=document())
        assert (answer.status_code, answer.json()) == (503, {"detail": "the database is unavailable"})
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert probes(client) == [200, 200]

        with psycopg.connect(site.database_url, autocommit=True) as newer:
            newer.execute("UPDATE alembic_version SET version_num = 'x' || version_num")
            assert probes(client) == [200, 503]
            assert "migrated by another release" in client.get("/readyz").json()["detail"]
            assert client.post("/api/v1/runs", json=document()).status_code == 503
            newer.execute("UPDATE alembic_version SET version_num = substr(version_num, 2)")
        assert site.runs() == []

        body = json.dumps(document()).encode()
        head = f"POST /api/v1/runs HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n"
        head += "Expect: 100-continue\r\n"
        with socket.create_connection(("127.0.0.1", urlsplit(site.server.url).port), 60) as uploading:
            uploading.sendall(f"{head}Authorization: {client.headers['authorization']}\r\n\r\n".encode())
            assert uploading.recv(1000).startswith(b"HTTP/1.1 100")
            site.server.process.terminate()
            with pytest.raises(httpx2.TransportError):
                wait_until(lambda: not client.get("/healthz"))
            uploading.sendall(body)
            assert uploading.recv(1000).startswith(b"HTTP/1.1 201")
    assert site.server.process.wait(60) == 0
    assert len(site.runs()) == 1


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_or_stuck_worker_calls_for_a_restart_unless_the_database_hangs(database, monkeypatch):
    freed, dying = threading.Event(), threading.Event()

    def die():
        if dying.is_set():
            raise SystemExit

    monkeypatch.setattr(app, "turns_of_service", lambda *_: {"slow": freed.wait, "mortal": die})
    monkeypatch.setattr(background, "POLL_SECONDS", 0.01)
    with TestClient(app.create_app(database)) as client:
        assert probes(client) == [200, 200]
        slow, mortal = client.app.state.workers
        wait_until(lambda: mortal.succeeded_at)
        slow._turned_at -= background.STUCK_SECONDS
        assert client.get("/healthz").json() == {"detail": "the worker slow is stuck"}
        assert (scraped(client)["worker_up slow"], scraped(client)["worker_up mortal"]) == (0, 1)

        with database.writing() as connection, monkeypatch.context() as patch:
            patch.setattr(probing, "PATIENCE_SECONDS", 0.05)
            connection.exec_driver_sql("LOCK TABLE alembic_version, projects")
            assert [probes(client) for _ in range(3)] == [[200, 503]] * 3
            assert scraped(client)["database_up"] == 0
            # This one, and one for each kind of probe.
            wait_until(lambda: database.connections()["busy"] == 3)
            dying.set()
            mortal.join()
            assert "the worker mortal is dead" in client.get("/healthz").json()["detail"]
        freed.set()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_systemds_watchdog_is_fed_only_while_the_workers_are_well(database, monkeypatch):
    name, freed = uuid.uuid4().hex, threading.Event()
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setenv("WATCHDOG_USEC", "40000")
    monkeypatch.setattr(app, "turns_of_service", lambda *_: {"slow": freed.wait})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        with TestClient(app.create_app(database)):
            assert systemd.recv(100) == b"WATCHDOG=1"
            monkeypatch.setattr(background, "STUCK_SECONDS", -1)
            systemd.settimeout(0.2)
            with pytest.raises(TimeoutError):
                wait_until(lambda: not systemd.recv(100), 30)
            freed.set()

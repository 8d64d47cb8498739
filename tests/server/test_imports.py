from fastapi.testclient import TestClient

from perfwatch.server import imports
from perfwatch.server.app import create_app
from perfwatch.store.tokens import create_token
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.fleet.mirror import mirror_of
from tests.fixtures.history import PROJECT


def test_a_file_is_placed_by_the_remote_or_asked_for_again(fleet, monkeypatch):
    monkeypatch.setattr(imports, "MIRROR_PATIENCE", 0.1)
    first, second = fleet.commit(2)
    with fleet.database.writing() as connection:
        token = create_token(connection, PROJECT, "write").token
    client = TestClient(create_app(fleet.database), headers={"Authorization": f"Bearer {token}"})

    def status():
        table = f"commit,benchmark,value,unit,testbed\n{second[:10]},gemm,1,s,L4\n"
        return client.post("/api/v1/imports", params={"project": PROJECT}, content=table).status_code

    with mirror_of(str(fleet.remote.root), fleet.settings):
        assert status() == 503
    assert status() == 201
    (stored,) = DatabaseArchive(fleet.database).load_runs(PROJECT)
    assert (stored.commit.sha, stored.commit.ancestors[0]) == (second, first)

import asyncio
import gzip
import json

import pytest
from fastapi import HTTPException

from perfwatch.model.parsing import SCREENED_FROM, validated
from perfwatch.model.run import MOST_RESULTS, Run
from perfwatch.server import room
from perfwatch.server.room import HEAVIEST, LIGHT, Room, weight_of
from tests.fixtures import bodies
from tests.fixtures.bodies import IMPORTS, LARGE, SMALL, WEBHOOKS, post
from tests.fixtures.documents import comparison, document, result, run
from tests.fixtures.explanations import explanation, with_traces
from tests.fixtures.history import PROJECT
from tests.fixtures.server import serving


def test_a_server_with_little_memory_refuses_costly_bodies_and_goes_on(tmp_path, loopback):
    crowded, deep = bodies.repeated(b"{}", 2 * 2**20), b"[" * 50_000
    with (
        serving(f"sqlite:///{tmp_path / 'results.db'}", tmp_path, **bodies.SETTINGS) as server,
        server.client(PROJECT) as client,
    ):
        client.get("/healthz")
        bodies.cap_memory(server, 200 * 10**6)
        for route in (*LARGE, IMPORTS, WEBHOOKS, *SMALL):
            assert post(client, route, crowded, chunked=True).status_code == 413, route
            assert post(client, route, deep).status_code in (401, 403, 422), route  # to a form, it is a word
            packed = post(client, route, gzip.compress(b"{}"), **{"Content-Encoding": "gzip"})
            assert (packed.status_code, "Content-Encoding" in packed.text) == (415, True), route
        refused = {
            "200 times its size": bodies.zipped(bytes(10 * 2**20)),
            "values at most": bodies.zipped(crowded),
            "compressed with gzip": bodies.gzip_bomb(1000),
        }
        for cause, body in refused.items():
            assert cause in post(client, IMPORTS, body).text
        # Each missing field would hold a copy of it.
        lacking = bodies.CROWDED["numbers with no document around them"](1_000_000)
        assert "format: Field required" in post(client, LARGE[0], lacking).text
        assert "keys at most" in post(client, LARGE[0], bodies.CROWDED["unknown keys"](500_000)).text
        assert client.post(LARGE[0], json=document()).status_code == 201
        assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(
    "measured", [run(), comparison(), with_traces(explanation())], ids=lambda each: type(each).__name__
)
def test_a_large_document_is_read_as_a_small_one_is(measured):
    text = measured.model_dump_json() + " " * SCREENED_FROM
    assert validated(type(measured), text, strict=True) == measured


def test_a_large_document_is_held_to_the_same_types():
    with pytest.raises(ValueError, match="dirty"):
        validated(Run, json.dumps(document(dirty="no")) + " " * SCREENED_FROM, strict=True)


def test_a_run_with_the_most_results_is_not_too_heavy():
    (one,) = run(results=[result(params={"n": 1}, trials=[[1.0] * 10])]).results
    assert (weight_of(one.model_dump_json().encode()) + 1) * MOST_RESULTS < HEAVIEST


def test_heavy_bodies_take_turns_and_light_ones_do_not_wait(monkeypatch):
    shared, inside, seen = Room(), [], []

    async def work(name, weight):
        async with shared.taken(weight):
            inside.append(name)
            seen.append(list(inside))
            await asyncio.sleep(0.01)
            inside.remove(name)

    async def all_at_once():
        await asyncio.gather(work("first", HEAVIEST), work("second", LIGHT + 1), work("light", LIGHT))
        monkeypatch.setattr(room, "PATIENCE_SECONDS", 0)
        async with shared.taken(HEAVIEST):
            with pytest.raises(HTTPException, match="429"):
                await work("impatient", LIGHT + 1)

    monkeypatch.setattr(room.gc, "collect", lambda: 0)  # which is slow beside torch
    asyncio.run(all_at_once())
    assert ["first", "light"] in seen
    assert [each for each in seen if "second" in each and "first" in each] == []
    assert len(seen) == 3


def test_each_route_has_its_own_share_of_the_disk():
    shared = Room()
    with shared.receiving("webhooks") as one, shared.receiving("webhooks") as other:
        one(room.MOST_WAITING_BYTES)
        with pytest.raises(HTTPException, match="429"):
            other(1)
        with shared.receiving("runs") as count:
            count(room.MOST_WAITING_BYTES)
    with shared.receiving("webhooks") as later:
        later(room.MOST_WAITING_BYTES)

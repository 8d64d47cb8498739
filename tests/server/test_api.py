import http.client
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from perfwatch.model.run import LARGEST_DOCUMENT
from tests.fixtures.documents import H100, comparison, document, result, row, sha

RUNS = "/api/v1/runs"
COMPARISONS = "/api/v1/comparisons"


def post(client, measured):
    return client.post(COMPARISONS, content=measured.model_dump_json())


class TestUploadRun:
    @pytest.mark.parametrize("header", [None, b"Bearer", b"Bearer pw_guess", b"Basic abc", b"Bearer \xff"])
    def test_needs_a_token_even_on_loopback(self, shared_server, header):
        with shared_server.client() as anonymous:
            answer = anonymous.post(
                RUNS, json=document(), headers={"Authorization": header} if header else {}
            )
        assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")

    def test_refuses_another_project(self, client):
        assert client.post(RUNS, json=document(project="other")).status_code == 403

    def test_a_retry_is_harmless_and_a_reused_id_conflicts(self, client, project_name):
        original = document(project=project_name, id="nightly")
        first, again, other = (
            client.post(RUNS, json=each) for each in (original, original, original | {"dirty": True})
        )
        assert (first.status_code, first.json()) == (201, {"id": "nightly", "created": True})
        assert (again.status_code, again.json()) == (200, {"id": "nightly", "created": False})
        assert other.status_code == 409

    def test_concurrent_retries_store_one_run(self, client, project_name):
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda _: client.post(RUNS, json=document(project=project_name)), range(8))
            assert sorted(answer.status_code for answer in answers) == [200] * 7 + [201]

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_takes_files_as_windows_writes_them(self, client, project_name, encoding):
        text = json.dumps(document(project=project_name, id="µ"), ensure_ascii=False)
        assert client.post(RUNS, content=text.encode(encoding)).json() == {"id": "µ", "created": True}

    @pytest.mark.parametrize(
        ("old", "new", "cause"),
        [
            (b"1210.4", b"NaN", "results.0.trials.0.0"),
            (b"1210.4", b"-Infinity", "results.0.trials.0.0"),
            (b"1210.4", b"1e999", "results.0.trials.0.0"),
            (b"1210.4", b"9" * 400, "results.0.trials.0.0"),
            (b"1210.4", b"9" * 5000, "Invalid JSON"),
            (b"1210.4", b'"1210.4"', "results.0.trials.0.0"),
            (b"1210.4", b"[" * 100_000, "Invalid JSON"),
            (b"gpu-7", rb"\u0000", "environment.host"),
            (b"host", rb"\u0000", "environment."),
            (b"gpu-7", rb"\ud800", "Invalid JSON"),
            (b"gpu-7", b"\xed\xa0\x80", "UTF-8"),
            (b"gpu-7", b"\xff", "UTF-8"),
            (b"gpu-7", b"x" * 5000, "environment.host"),
            (b"environment", b"x" * 100_000, "xxx"),
            (b"]}", b"", "Invalid JSON"),
        ],
        ids=lambda value: ascii(value[:12]),
    )
    def test_names_what_is_wrong_and_stores_nothing(self, client, project_name, old, new, cause):
        body = json.dumps(document(project=project_name)).encode().replace(old, new)
        answer = client.post(RUNS, content=body)
        assert answer.status_code == 422
        assert cause in answer.json()["detail"]
        assert len(answer.text) < 5000
        assert client.get(RUNS, params={"project": project_name}).json() == []

    @pytest.mark.parametrize("body", [b"", b"null", b"[]"])
    def test_refuses_what_is_no_object(self, client, body):
        assert client.post(RUNS, content=body).status_code == 422

    def test_stops_reading_a_stream_at_the_limit(self, client):
        assert client.post(RUNS, content=iter([b" " * LARGEST_DOCUMENT, b" "])).status_code == 413

    @pytest.mark.parametrize(
        ("length", "status"),
        [(str(LARGEST_DOCUMENT + 1), 413), ("abc", 400), ("-1", 400), ("9" * 5000, 400)],
        ids=["large", "text", "negative", "endless"],
    )
    def test_judges_the_declared_length_before_any_body(self, client, length, status):
        with closing(http.client.HTTPConnection(client.base_url.host, client.base_url.port, 30)) as raw:
            headers = {"Authorization": client.headers["authorization"], "Content-Length": length}
            raw.request("POST", RUNS, headers=headers)
            assert raw.getresponse().status == status

    def test_a_client_that_hangs_up_stores_nothing(self, client, project_name):
        body = json.dumps(document(project=project_name))
        with closing(http.client.HTTPConnection(client.base_url.host, client.base_url.port, 30)) as raw:
            headers = {"Authorization": client.headers["authorization"], "Content-Length": len(body) + 1}
            raw.request("POST", RUNS, body, headers)
        assert client.post(RUNS, content=body).status_code == 201


class TestListRuns:
    def test_refuses_another_project(self, client):
        assert client.get(RUNS, params={"project": "other"}).status_code == 403

    def test_pages_in_order_of_arrival(self, client, project_name):
        for name in ("c", "a/1", "b"):
            client.post(RUNS, json=document(project=project_name, id=name))

        def page(**query):
            return client.get(RUNS, params={"project": project_name, "limit": 2, **query})

        assert [each["id"] for each in page().json()] == ["c", "a/1"]
        assert [each["id"] for each in page(after="a/1").json()] == ["b"]
        assert page(after="b").json() == []
        assert page(after="unknown").status_code == 404


class TestComparisons:
    def test_upload_refuses_another_project(self, client):
        assert post(client, comparison(project="other")).status_code == 403

    def test_a_token_sees_only_its_project(self, shared_server, client, project_name):
        ours = comparison(project=project_name)
        assert [post(client, ours).status_code for _ in range(2)] == [201, 200]
        assert [each["id"] for each in client.get(COMPARISONS).json()] == [ours.comparison.id]
        with shared_server.client(uuid.uuid4().hex) as stranger:
            assert stranger.get(COMPARISONS).json() == []
            assert stranger.get(COMPARISONS, params={"project": project_name}).status_code == 403
            assert stranger.get(f"{COMPARISONS}/{ours.comparison.id}").status_code == 404
            assert stranger.get(f"/comparisons/{ours.comparison.id}").status_code == 404
            assert project_name not in stranger.get("/").text

    def test_cost_is_added_on_reading(self, client, project_name):
        measured = comparison(project=project_name, gpu_hour_price=3.6)
        post(client, measured)
        rows = client.get(f"{COMPARISONS}/{measured.comparison.id}").json()["results"]
        assert [each["base"] for each in rows if each["metric"] == "cost"] == [pytest.approx(1.0)]

    @pytest.mark.parametrize("value", [0, 5e-324, 1.7e308, -1.7e308])
    def test_whatever_is_accepted_can_be_shown(self, client, project_name, value):
        extreme = {
            "base": value,
            "head": 1e-9,
            "change": value,
            "interval": (value, value),
            "detectable": value,
        }
        rows = [row(**extreme), row(**extreme, metric="throughput", unit="tokens/s")]
        measured = comparison(rows, project_name, gpu_hour_price=1e308, seconds=abs(value), idle_watts=value)
        assert post(client, measured).status_code == 201
        for route in (COMPARISONS, "/comparisons"):
            assert client.get(f"{route}/{measured.comparison.id}").status_code == 200


class TestStoredCases:
    def test_lists_a_commits_cases_for_its_own_project_only(self, client, project_name):
        client.post(RUNS, json=document(project=project_name, results=[result()]))
        query = {"project": project_name, "sha": sha("child").upper(), "testbed": H100}
        assert client.get("/api/v1/stored-cases", params=query).json() == [
            {"benchmark": "kernels.time_gemm", "params": {}, "version": None}
        ]
        assert client.get("/api/v1/stored-cases", params=query | {"project": "other"}).status_code == 403


def test_odd_addresses_are_the_callers_fault(client):
    expected = {
        f"{COMPARISONS}?limit=0": 422,
        f"{COMPARISONS}?offset={'9' * 30}": 422,
        f"{COMPARISONS}?project=%00": 422,
        f"{COMPARISONS}?project=%ed%a0%80": 403,
        f"{COMPARISONS}/%00": 422,
        f"{COMPARISONS}/absent": 404,
        "/api/v1/stored-cases": 422,
        "/?page=0": 422,
        "/static/%00": 404,
        "/static/%2e%2e/templates/base.html": 404,
        f"/static/{'x' * 5000}": 404,
    }
    assert {address: client.get(address).status_code for address in expected} == expected

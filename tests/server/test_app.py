import re

from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import make_url

from tests.fixtures.documents import document
from tests.fixtures.server import serving


def test_metrics_count_requests_by_route_and_name_no_id(client):
    client.get("/api/v1/comparisons/some-id")
    client.get("/some-id")
    text = client.get("/metrics").text
    labels = [sample.labels for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {"route": "/api/v1/comparisons/{comparison_id}", "status": "404"} in labels
    assert "some-id" not in text


def test_every_reference_in_the_openapi_schema_resolves(client):
    answer = client.get("/openapi.json")
    referred = set(re.findall(r'"\$ref":"([^"]+)"', answer.text))
    assert "#/components/schemas/Run" in referred
    assert referred <= {f"#/components/schemas/{name}" for name in answer.json()["components"]["schemas"]}


def test_pages_may_load_nothing_from_elsewhere(client):
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]


def test_it_reports_a_lost_database_and_recovers(postgres, tmp_path):
    with postgres.database() as url, serving(url, tmp_path) as server, server.client("acme/engine") as client:
        name = make_url(url).database
        assert client.get("/healthz").json() == {"status": "ok"}
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgres.execute(
            f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        for answer in (client.get("/healthz"), client.post("/api/v1/runs", json=document())):
            assert (answer.status_code, answer.json()) == (503, {"detail": "the database is unavailable"})
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert client.post("/api/v1/runs", json=document()).status_code == 201

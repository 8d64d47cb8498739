import re


def test_every_reference_in_the_openapi_schema_resolves(client):
    answer = client.get("/openapi.json")
    referred = set(re.findall(r'"\$ref":"([^"]+)"', answer.text))
    assert "#/components/schemas/Run" in referred
    assert referred <= {f"#/components/schemas/{name}" for name in answer.json()["components"]["schemas"]}


def test_pages_may_load_nothing_from_elsewhere(client):
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]

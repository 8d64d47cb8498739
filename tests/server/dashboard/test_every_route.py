"""No route of the service is left out: one that is added fails here until it is given its place.

tests/server/test_access.py does the same for the operations, and test_signing_in.py tries the forms' scopes.
"""

import json

import pytest
from fastapi.routing import iter_route_contexts

from perfwatch.model.project import SCOPES
from perfwatch.server.app import create_app
from perfwatch.server.dashboard.assets import PLOTLY_PATH
from perfwatch.tracking.operations.catalogue import OPERATIONS
from tests.fixtures.documents import H100, comparison, document
from tests.fixtures.explanations import explanation, with_traces
from tests.fixtures.history import PROJECT
from tests.server.dashboard.test_signing_in import FORMS, asks_to_sign_in

pytestmark = pytest.mark.xdist_group("showcase")

OPEN = {"/healthz", "/readyz", "/metrics", "/openapi.json", "/sign-in", "/static", PLOTLY_PATH}
# These answer with what the caller's own project has.
OWN = {"/api/v1/token", "/api/v1/projects"}
# GitHub's signature admits to these, and no token does.
SIGNED = {"/api/v1/github/webhooks": "{}", "/api/v1/sign-ins": '{"token": "a.b.c"}'}
UPLOADS = {
    "/api/v1/runs": ("write", json.dumps(document(project=PROJECT))),
    "/api/v1/comparisons": ("pull_request", comparison(project=PROJECT).model_dump_json()),
    "/api/v1/explanations": ("pull_request", with_traces(explanation(PROJECT)).model_dump_json()),
    "/api/v1/imports": ("write", f"commit,benchmark,value,unit,testbed\n{'d' * 40},a,1,s,L4\n"),
}
IDS = {"comparison_id": "mixed", "explanation_id": "by-hand", "case": 0, "side": "head", "position": 0}
IDS |= dict.fromkeys(("number", "series_id", "job_id", "investigation_id", "price_id"), 1)


def paths_of(browser, method):
    operations = {f"/api/v1/{each.path}" for each in OPERATIONS if each.method == method}
    routes = (each for each in iter_route_contexts(browser.app.routes) if method in (each.methods or ["GET"]))
    return {each.path.format(**IDS) for each in routes if each.path not in operations}


def bearing(browser, scope, project=PROJECT):
    return {"Authorization": f"Bearer {browser.token(scope, project=project).token}"}


def test_every_route_that_reads_needs_the_projects_token(browser, showcase):
    shas = showcase.shas
    needs = {
        "stored-cases": {"sha": shas[0], "testbed": H100},
        "distributions": {"base": shas[0], "head": shas[1]},
    }
    reader, stranger = bearing(browser, "read"), bearing(browser, "admin", "other")
    for path in sorted(paths_of(browser, "GET") - OPEN):
        query = {"project": PROJECT} | needs.get(path.rpartition("/")[2], {})
        allowed, anonymous, foreign = (
            browser.get(path, params=query, headers=headers) for headers in (reader, {}, stranger)
        )
        assert allowed.status_code == 200, path
        assert anonymous.status_code == 401 or asks_to_sign_in(anonymous), path
        if path in OWN:
            assert (PROJECT in allowed.text, PROJECT in foreign.text) == (True, False), path
        else:
            assert foreign.status_code in (403, 404) or asks_to_sign_in(foreign), path


def test_every_route_that_writes_needs_its_scope_in_the_project(browser):
    assert paths_of(browser, "POST") == {*UPLOADS, *SIGNED, *FORMS, "/sign-in", "/sign-out"}
    assert not any(paths_of(browser, method) for method in ("PUT", "PATCH", "DELETE"))
    tokens = {scope: bearing(browser, scope) for scope in SCOPES}
    stranger = bearing(browser, "admin", "other")

    def status(path, body, headers):
        return browser.post(path, params={"project": PROJECT}, content=body, headers=headers).status_code

    for path, (least, body) in UPLOADS.items():
        assert (status(path, body, {}), status(path, body, stranger)) == (401, 403), path
        for scope in SCOPES[: SCOPES.index(least)]:
            assert status(path, body, tokens[scope]) == 403, (path, scope)
        assert status(path, body, tokens[least]) == 201, "so nothing before it was stored"


def test_no_token_stands_in_for_githubs_signature(browser, showcase, monkeypatch):
    monkeypatch.setenv("PERFWATCH_GITHUB_WEBHOOK_SECRET", "known to GitHub alone")
    monkeypatch.setenv("PERFWATCH_PUBLIC_URL", "https://perf.example")
    switched_on = type(browser)(create_app(showcase.fleet.database))
    for path, body in SIGNED.items():
        for headers in ({}, bearing(browser, "admin"), bearing(browser, "admin", "other")):
            statuses = [
                each.post(path, content=body, headers=headers).status_code for each in (browser, switched_on)
            ]
            assert statuses == [403, 401], path

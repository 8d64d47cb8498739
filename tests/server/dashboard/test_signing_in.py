"""Who may see and change what through the pages."""

import re
from datetime import UTC, datetime

import pytest

from perfwatch.server.dashboard import site
from perfwatch.server.dashboard.visitor import COOKIE
from perfwatch.store import tables
from perfwatch.tracking.operations import projects
from tests.fixtures.history import PROJECT
from tests.fixtures.showcase import addresses

pytestmark = pytest.mark.xdist_group("showcase")

FORMS = [
    re.sub(r"\{\w+\}", "1", route.path)
    for module in site.PAGES
    for route in module.router.routes
    if "POST" in route.methods and not route.path.startswith("/sign-")
]


def asks_to_sign_in(answer):
    return answer.status_code == 303 and answer.headers["location"].startswith("/sign-in?")


def owner_of_first_alert(showcase):
    return next(each.owner for each in showcase.fleet.alerts() if each.number == 1)


def test_a_private_project_shows_nothing_to_a_stranger_or_to_another_project(browser, showcase):
    pages = [address for name, address in addresses(showcase).items() if name != "sign-in"]
    pages += [
        f"{path}?project={PROJECT}"
        for path in ("/", "/badge.svg", "/comparisons/mixed/rows/0", "/explanations")
    ]
    assert all(asks_to_sign_in(browser.get(address)) for address in pages)
    browser.sign_in("admin", project="other")
    for address in pages:
        answer = browser.get(address)
        assert (
            answer.status_code == 404
            if address.startswith(("/comparisons/mixed?", "/explanations/"))
            else asks_to_sign_in(answer)
        )
    assert PROJECT not in browser.get("/").text
    for path in ("/alerts/1", "/series/1", "/jobs/1", "/investigations/1", "/comparisons/mixed/rows/0"):
        assert browser.open(path, project="other").status_code == 404
    browser.sign_in("read")
    assert {browser.get(address).status_code for address in pages} == {200}
    assert browser.open("/alerts", project="other").status_code == 200


def test_anyone_reads_a_public_project_but_not_its_logs(browser, showcase):
    showcase.fleet.set(public=True)
    assert "5 alerts need attention" in browser.get("/").text
    browser.headers["Authorization"] = f"Bearer {browser.token('admin', project='other').token}"
    for scope, sees in (("read", False), ("write", True)):
        assert "Measured 2 cases" not in browser.open("/jobs/2").text
        assert ("Measured 2 cases" in browser.sign_in(scope).open("/jobs/2").text) == sees


def test_the_cookie_is_guarded_and_is_no_token(browser):
    token = browser.token().token
    answer = browser.post("/sign-in", data={"token": token})
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
    assert token not in answer.headers["set-cookie"]
    assert browser.open("/api/v1/alerts").status_code == 401
    as_token = {"Authorization": f"Bearer {browser.cookies[COOKIE]}"}
    assert browser.get(f"/api/v1/alerts?project={PROJECT}", headers=as_token).status_code == 401


def test_only_a_named_token_of_the_project_signs_in(browser):
    for token, why in (
        ("pw_guess", "no valid token"),
        (browser.token(name=None).token, "names no person"),
        (browser.token(project="other").token, "is for the project other"),
    ):
        answer = browser.post("/sign-in", data={"token": token, "project": PROJECT})
        assert (answer.status_code, why in answer.text, dict(browser.cookies)) == (403, True, {})


@pytest.mark.parametrize("ending", ["sign out", "sign in again", "revoke", "expire"])
def test_a_copied_cookie_ends_with_its_sign_in(browser, showcase, ending):
    token = browser.token()
    browser.post("/sign-in", data={"token": token.token})
    copied = {"Cookie": f"{COOKIE}={browser.cookies[COOKIE]}"}
    assert browser.get("/", headers=copied).status_code == 200
    if ending == "sign out":
        browser.submit("/sign-out")
    elif ending == "sign in again":
        browser.sign_in()
    elif ending == "revoke":
        showcase.fleet.call(projects.revoke_token, token.id)
    else:
        with showcase.fleet.database.writing() as connection:
            connection.execute(tables.sessions.update().values(expires_at=datetime.now(UTC)))
    assert asks_to_sign_in(browser.get("/", headers=copied))


def test_no_form_leads_to_another_site(browser):
    token = browser.token().token
    for target in ("https://evil.example", "//evil.example", "/\\evil.example", "/\t/evil.example"):
        assert browser.post("/sign-in", data={"token": token, "next": target}).headers["location"] == "/"
        assert browser.submit("/alerts/1", back=target).headers["location"] == "/?done=triaged"


def test_every_form_needs_a_sign_in_and_its_csrf_token(browser):
    assert len(FORMS) == 11
    bearer = {"Authorization": f"Bearer {browser.token('admin').token}"}
    for path in FORMS:
        assert asks_to_sign_in(browser.post(f"{path}?project={PROJECT}"))
        assert browser.post(f"{path}?project={PROJECT}", headers=bearer).status_code == 401
    browser.sign_in("admin", project="other")
    assert all(asks_to_sign_in(browser.submit(path)) for path in FORMS)
    browser.sign_in("admin")
    for path in (*FORMS, "/sign-out"):
        assert {browser.submit(path, csrf=wrong).status_code for wrong in ("", "0" * 64, "é")} == {403}


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://evil.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
    ids=str,
)
def test_a_form_from_another_site_is_refused(browser, showcase, headers):
    token = browser.sign_in().token().token
    browser.headers.update(headers)
    assert browser.submit("/alerts/1", owner="mallory").status_code == 403
    assert browser.post("/sign-in", data={"token": token}).status_code == 403
    assert owner_of_first_alert(showcase) is None


def test_each_change_needs_its_scope(browser, showcase):
    browser.sign_in("read")
    assert {browser.submit(path).status_code for path in FORMS} == {403}
    browser.sign_in("write")
    assert browser.submit("/alerts/1", owner="ada").status_code == 303
    assert owner_of_first_alert(showcase) == "ada"
    assert browser.submit("/cost/prices", kind="rented", testbed="L4", gpu_hour="1").status_code == 403
    assert browser.submit("/cost/prices/1/removal").status_code == 403
    assert browser.submit("/releases", device="GPU-2").status_code == 403
    assert browser.sign_in("admin").submit("/releases", device="GPU-2").status_code == 303
    assert "quarantined" not in browser.open("/runners").text

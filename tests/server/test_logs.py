"""The log says who did what, and holds no secret and no line that a user wrote."""

import base64
import io
import json
import logging
import os
import secrets
import sys
import threading

import psycopg
import pytest
from pydantic import ValidationError

from perfwatch.model.job import Claim
from perfwatch.settings import Settings
from perfwatch.tracking.logs import writing
from perfwatch.tracking.logs.writing import Unblocking, logging_to
from tests.fixtures.documents import document
from tests.fixtures.history import PROJECT
from tests.fixtures.metrics import scraped
from tests.fixtures.project import wait_until

FORGERY = 'x\n{"event": "forged"}\r\x1b[2K\u2028'


def logged(action, **settings):
    stream = io.StringIO()
    with logging_to(logging.StreamHandler(stream), Settings(**settings)):
        action(logging.getLogger("perfwatch.test"))
    return stream.getvalue()


def test_a_real_service_logs_each_request_and_no_secret(site, webhook):
    planted = {
        name: secrets.token_hex(12) for name in ("database", "git", "hook", "lease", "target", "guess")
    }
    site.database_url += f"&password={planted['database']}"
    site.settings |= {"log_level": "DEBUG", "github_webhook_secret": planted["hook"]}
    site.settings["git_credentials"] = f"https://reader:{planted['git']}@git.invalid"
    site.serve()
    token, query = site.server.token(PROJECT, "admin", "ada"), {"project": PROJECT}
    target = {"url": f"{webhook.url}/{planted['target']}?key={planted['target']}"}
    with site.server.client() as browser, site.server.client() as client:
        cookie = browser.post("/sign-in", data={"token": token}).cookies["perfwatch_session"]
        assert browser.get("/alerts", params=query).status_code == 200
        browser.get(f"/{token}", params={"project": token}, headers={"X-Request-ID": token})
        browser.get("/api/v1/projects", headers={"Authorization": f"Bearer {planted['guess']}"})
        browser.get("/api/v1/alerts", params={"project": FORGERY})

        client.headers["Authorization"] = f"Bearer {token}"
        client.post("/api/v1/runs", json=document(), headers={"X-Request-ID": "from-the-proxy"})
        client.post("/api/v1/reports", params=query, json={"lease": planted["lease"], "ending": "done"})
        webhook.status = 500
        added = client.post("/api/v1/targets", params=query, json=target).json()
        client.post(f"/api/v1/targets/{added['id']}/tests", params=query)
        wait_until(lambda: all(event in site.server.log.read_text() for event in ("not sent", "analysed")))

        # Postgres quotes the row that it refuses, and SQLAlchemy the parameters.
        with psycopg.connect(site.database_url) as connection:
            connection.execute("ALTER TABLE targets ADD CHECK (false) NOT VALID")
        failed = client.post("/api/v1/targets", params=query, json={"url": target["url"] + "2"})
        assert scraped(client)["logged_errors_total"] == 1
    site.server.process.terminate()
    site.server.process.wait(60)
    text = site.server.log.read_text()
    site.server.log.unlink()  # its traceback is meant

    assert [secret for secret in (token, cookie, *planted.values()) if secret in text] == []
    lines = [json.loads(line) for line in text.splitlines()]
    requests = {line["route"]: line for line in lines if line["event"] == "request"}
    upload = {"request": "from-the-proxy", "method": "POST", "status": 201, "level": "info"}
    assert requests["/api/v1/runs"].items() >= (upload | {"project": PROJECT, "token_name": "ada"}).items()
    assert requests["/api/v1/runs"]["ms"] > 0
    assert requests["/alerts"]["token_name"] == "ada"
    assert requests["/api/v1/alerts"]["project"] == FORGERY
    assert {line.get("worker") for line in lines} >= {"analysis", "notifications"}
    (bug,) = (line for line in lines if "exception" in line)
    assert "Traceback" in bug["exception"]
    assert "violates check constraint" in bug["exception"]
    assert (failed.status_code, failed.headers["x-request-id"]) == (500, bug["request"])
    assert bug["request"] in failed.json()["detail"]


@pytest.mark.parametrize("form", ["json", "text"])
def test_secrets_are_hidden_wherever_they_turn_up(form):
    token, basic = "pw_" + secrets.token_urlsafe(32), base64.b64encode(b"reader:git-secret").decode()
    said = [
        *("db secret", "db%20secret", "git-secret", "hook-secret", token, f"Basic {basic}"),
        *("slack://T1/B2/slack-secret", "https://me:url-secret@host/", "perfwatch_session=cookie-secret"),
        *("{'lease': 'lease-secret'}", "ghs_" + "secret" * 6),
    ]

    unshaped = "unshaped-secret"

    def leak(logger):
        for text in said:
            logging.getLogger("library").warning("%s", text, extra={"field": [text]})
        logging.getLogger("apprise").warning("unshaped-secret")
        logging.getLogger("library").info("unshaped-secret")
        try:
            try:
                Claim(lease=unshaped, free=None)
            except ValidationError as error:
                logger.error("%s", error)
                raise ExceptionGroup("several", [OSError(text) for text in said]) from error
        except ExceptionGroup:
            logger.exception("failed")

    text = logged(
        leak,
        log_format=form,
        log_level="debug",
        database_url="postgresql://me:db%20secret@host/name",
        git_credentials="https://reader:git-secret@host",
        github_webhook_secret="hook-secret",
    )
    assert text.count("(hidden)") >= 3 * len(said)
    for secret in ("-secret", " secret", "%20secret", "secretsecret", token, basic):
        assert secret not in text


def test_text_cannot_forge_a_line_on_a_terminal(monkeypatch):
    def forge(logger):
        logger.info(FORGERY, extra={"project": FORGERY})
        logger.error("failed", exc_info=ValueError(FORGERY))
        logger.debug("left out")

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    first, second, *traceback = logged(forge).splitlines()
    assert "[info" in first
    assert "failed" in second
    assert [line[:9] for line in traceback] == ["    Trace", "    Value"]
    assert "".join([first, *traceback]).isprintable()


def test_a_stalled_reader_costs_lines_and_stops_nothing(monkeypatch):
    monkeypatch.setattr(writing, "MOST_WAITING_LINES", 10)
    reading, written = os.pipe()
    with os.fdopen(reading) as reader, os.fdopen(written, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        with logging_to(Unblocking(), Settings()):
            logger = logging.getLogger("perfwatch.test")
            for _ in range(200):  # far more than a pipe holds
                logger.info("x" * 3000)
            while not (event := json.loads(reader.readline())["event"]).startswith("dropped"):
                logger.info("later")
            draining = threading.Thread(target=reader.read)
            draining.start()
        stderr.close()
        draining.join()
    assert 0 < int(event.split()[1]) < 300

"""The showcase twice: on Postgres behind a real server for the browser, and on SQLite in this process."""

import os
import re
import shutil
from contextlib import closing, contextmanager

import pytest
from fastapi.testclient import TestClient

from perfwatch.server.app import create_app
from perfwatch.store.database import Database
from perfwatch.store.tokens import create_token
from tests.fixtures.history import PROJECT
from tests.fixtures.project import Project
from tests.fixtures.server import serving
from tests.fixtures.showcase import HTML, LONG, add_project_named, build_showcase


@contextmanager
def _built(url, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PERFWATCH_CACHE_DIR", str(folder))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        database = Database.open(url)
        showcase = build_showcase(database, Project(folder / "engine"))
    with closing(database):
        yield showcase


@pytest.fixture(scope="session")
def site(postgres, tmp_path_factory):
    """Tests share it, so each changes only what no other looks at."""
    folder = tmp_path_factory.mktemp("site")
    with postgres.database() as url, _built(url, folder) as showcase:
        for name in (HTML, LONG):
            add_project_named(showcase.fleet.database, name)
        with serving(url, folder) as server:
            server.showcase = showcase
            yield server
            assert "Traceback" not in server.log.read_text()


@contextmanager
def _watched_tab(chromium, site):
    """`problems` gathers the errors in its console, and what it asks of another server."""
    with closing(chromium.new_context(base_url=site.url)) as context:
        tab, problems = context.new_page(), []
        tab.problems = problems
        tab.on("console", lambda message: message.type == "error" and problems.append(message.text))
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.on("request", lambda asked: asked.url.startswith(f"{site.url}/") or problems.append(asked.url))
        yield tab


@pytest.fixture(scope="module")
def _shared_tab(chromium, site):
    """A new one would take over a second to compile plotly.js."""
    with _watched_tab(chromium, site) as tab:
        yield tab


@pytest.fixture
def page(_shared_tab):
    tab = _shared_tab
    tab.problems.clear()
    tab.context.clear_cookies()
    tab.set_extra_http_headers({})
    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.emulate_media(color_scheme="light")
    yield tab
    tab.evaluate("localStorage.clear()")
    assert tab.problems == []


@pytest.fixture
def own_page(chromium, site):
    """For a test that changes what cannot be put back."""
    with _watched_tab(chromium, site) as tab:
        yield tab


@pytest.fixture
def sign_in(page, site):
    def as_holder_of(scope, project=PROJECT):
        answer = page.request.post("/sign-in", form={"token": site.token(project, scope, "ada")})
        assert answer.ok

    return as_holder_of


@pytest.fixture(scope="session")
def _showcase_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("showcase")
    with _built(f"sqlite:///{folder / 'results.db'}", folder) as showcase:
        return folder / "results.db", showcase, create_app(showcase.fleet.database)


@pytest.fixture
def showcase(_showcase_file, tmp_path):
    """A copy of this test's own."""
    file, built, _ = _showcase_file
    with closing(Database.open(f"sqlite:///{shutil.copy(file, tmp_path)}")) as database:
        built.fleet.database = database
        yield built


class Browser(TestClient):
    """On another machine. It keeps cookies, and follows no redirect."""

    def __init__(self, app):
        headers = {"Accept": "text/html", "Origin": "https://perf.example"}
        super().__init__(
            app, "https://perf.example", headers=headers, follow_redirects=False, client=("192.0.2.1", 1)
        )

    def token(self, scope="write", name="ada", project=PROJECT):
        with self.app.state.database.writing() as connection:
            return create_token(connection, project, scope, name)

    def sign_in(self, scope="write", **named):
        assert self.post("/sign-in", data={"token": self.token(scope, **named).token}).status_code == 303
        return self

    def open(self, path, **fields):
        return self.get(path, params={"project": PROJECT} | fields)

    def submit(self, path, **fields):
        csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/sign-in").text)[1]
        return self.post(path, params={"project": PROJECT}, data={"csrf": csrf} | fields)


@pytest.fixture
def browser(_showcase_file, showcase):
    *_, app = _showcase_file
    app.state.database = showcase.fleet.database
    return Browser(app)

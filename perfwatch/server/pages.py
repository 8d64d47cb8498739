"""The dashboard's pages."""

import re
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perfwatch.bundled import bundled
from perfwatch.model.comparison import ID_PATTERN
from perfwatch.report import numbers, view
from perfwatch.server.access import Store, Who
from perfwatch.store import comparisons

PAGE_SIZE = 50

router = APIRouter(include_in_schema=False)
_templates = Environment(
    loader=FileSystemLoader(bundled("web") / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "revision": view.describe_revision,
    "counts": view.describe_counts,
    "duration": numbers.duration,
    "keep_counts_whole": partial(re.sub, r"(?<=\d) ", "\N{NO-BREAK SPACE}"),
}


def render(template: str, status: int = 200, **context: object) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(context), status)


def wants_page(request: Request) -> bool:
    return not request.url.path.startswith("/api/") and "text/html" in request.headers.get("accept", "")


@router.get("/")
def index(caller: Who, database: Store, page: Annotated[int, Query(ge=1, le=10**6)] = 1) -> HTMLResponse:
    listed = caller.listed()
    with database.reading() as connection:
        found = comparisons.newest(connection, listed, PAGE_SIZE + 1, (page - 1) * PAGE_SIZE)
    return render("index.html", comparisons=found[:PAGE_SIZE], page=page, has_more=len(found) > PAGE_SIZE)


@router.get("/comparisons/{comparison_id}")
def comparison(
    caller: Who, database: Store, comparison_id: Annotated[str, Path(pattern=ID_PATTERN)]
) -> HTMLResponse:
    readable = caller.readable()
    with database.reading() as connection:
        stored = comparisons.load(connection, comparison_id, readable)
    return render("comparison.html", view=view.view_of(stored), columns=view.COLUMNS)

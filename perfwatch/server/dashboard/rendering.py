"""Templates, and the words and numbers that they may use."""

import shlex
import statistics
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import humanize
from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from pydantic import BaseModel

from perfwatch.bundled import bundled
from perfwatch.model.alert import Alert
from perfwatch.report import alerts, cost, drawing, explanation, fleet, numbers
from perfwatch.report import comparison as view
from perfwatch.report.pull.reproduce import pattern_for
from perfwatch.report.text import plain
from perfwatch.server.dashboard import addresses, assets
from perfwatch.tracking.browsing.causes import worst_first

TRIAGE_DAYS = 3


def _quantity(value: float | None, unit: str | None) -> str:
    return numbers.NOTHING if value is None else numbers.quantity(value, unit or "")


def _ago(moment: datetime) -> str:
    now = datetime.now(UTC)
    return "just now" if abs((now - moment).total_seconds()) < 60 else humanize.naturaltime(moment, when=now)


def _breakable(name: str) -> Markup:
    """A long name wraps at its dots, and not in the middle of a word."""
    return Markup(".<wbr>").join(name.split("."))


def _script_json(model: BaseModel) -> Markup:
    """No text in it can end the script element."""
    return Markup(model.model_dump_json().replace("<", "\\u003c"))


def _days_to_triage(alert: Alert) -> int:
    return TRIAGE_DAYS - (datetime.now(UTC) - alert.created_at).days


def _with_unit(columns: Iterable[str], unit: str) -> list[str]:
    return [f"{column}, {unit}" if column in ("Base", "Head", "Change") else column for column in columns]


templates = Environment(
    loader=FileSystemLoader(bundled("web") / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {
    "ago": _ago,
    "bench_flag": lambda case: f" --bench {shlex.quote(pattern_for(case))}",
    "breakable": _breakable,
    "counted": numbers.counted,
    "counts": view.describe_counts,
    "days_to_triage": _days_to_triage,
    "duration": numbers.duration,
    "grouped": "{:,}".format,
    "interval": numbers.interval,
    "job_kind": fleet.job_kind,
    "median": statistics.median,
    "money": cost.money,
    "noise": lambda share: numbers.NOTHING if share is None else f"±{share:.2%}",
    "number": numbers.number,
    "percent": numbers.percent,
    "printable": lambda text: plain(text).plain,
    "quantity": _quantity,
    "revision": view.describe_revision,
    "script_json": _script_json,
    "shell": shlex.quote,
    "with_unit": _with_unit,
    "words": lambda name: str(name).replace("_", " "),
    "worst_first": worst_first,
    "zip_with_words": lambda names: [(name, name.replace("_", " ")) for name in names],
}
templates.globals |= {
    "alert_words": alerts,
    "assets": assets,
    "cost_words": cost,
    "drawing": drawing,
    "explanation_words": explanation,
}


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    shared = {"here": partial(addresses.changed, request), "path": request.scope["path"]}
    page = templates.get_template(template).render({"project": None, "visitor": None} | shared | context)
    # A shared cache must not hand a private page to the next visitor.
    return HTMLResponse(page, status, {"Cache-Control": "private, no-cache"})

"""The manual shows what perfwatch writes today, of comparisons that tests.benchmarks.gpu_action recorded."""

import gzip
import json
import re
from pathlib import Path

import pytest

from perfwatch.model.comparison import Comparison
from perfwatch.model.price import PriceRequest, Rented
from perfwatch.model.pull import Part, PullReport
from perfwatch.model.run import Run
from perfwatch.model.traffic import TrafficRequest
from perfwatch.report.pull.comment import render
from perfwatch.store.projects import find_project
from perfwatch.tracking.cost.pricing import Pricing
from perfwatch.tracking.operations import prices
from perfwatch.tracking.pulls.pricing import priced
from perfwatch.tracking.timeline import Timeline
from tests.fixtures.history import PROJECT, Watched

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("name", "page"), [("slow", "README.md"), ("harmless", "docs/github.md")])
def test_its_comments_are_those_of_the_recorded_comparisons(database, name, page):
    recorded = json.loads(gzip.decompress((ROOT / "tests/recordings/h100_action.json.gz").read_bytes()))
    watched, comparison = Watched(database), Comparison.model_validate(recorded[name])
    watched.add(Run.model_validate(recorded["push"]))
    watched.archive.call(PROJECT, prices.set_price, PriceRequest(basis=Rented(kind="rented", gpu_hour=2.5)))
    volume = {"per_month": 20e9, "mix": [{"case": "decode.*"}]}
    watched.archive.call(PROJECT, prices.set_traffic, TrafficRequest(output_tokens=volume))
    with database.reading() as connection:
        price = priced(
            Pricing(connection, Timeline(connection, find_project(connection, PROJECT))), comparison
        )
    comparison.gpu_hour_price, pull = price.gpu_hour_price, comparison.pull_request
    part = Part(stage="done", comparison=comparison, impact=price.impact)

    text = re.sub(
        r"(?m)^<!--.*-->\n*", "", render(PullReport(number=pull.number, head=pull.head, parts=[part]))
    )
    quoted = "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())
    assert quoted in (ROOT / page).read_text(), quoted

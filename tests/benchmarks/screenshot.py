"""Takes the README's picture of the dashboard, from the demo as it was recorded on an H100.

python -m tests.benchmarks.screenshot
"""

import gzip
import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from perfwatch.model.comparison import ComparisonWithRuns
from perfwatch.model.price import PriceRequest, Rented
from perfwatch.model.run import Run
from perfwatch.model.traffic import TrafficRequest, VolumeRequest, WeightRequest
from perfwatch.store.database import Database
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.first_steps.demo import GPU_HOUR_PRICE, MONTHLY_TOKENS
from perfwatch.tracking.first_steps.demo_commits import PROJECT
from perfwatch.tracking.operations import prices
from tests.fixtures.server import serving

ROOT = Path(__file__).parents[2]


def load(url):
    recorded = json.loads(gzip.decompress((ROOT / "tests/recordings/h100_demo.json.gz").read_bytes()))
    runs = list(map(Run.model_validate, recorded["runs"]))
    with closing(Database.open(url)) as database:
        archive = DatabaseArchive(database)
        archive.save_runs(runs)
        for each in recorded["comparisons"]:
            archive.save_comparison(ComparisonWithRuns.model_validate(each))
        rent = Rented(kind="rented", gpu_hour=GPU_HOUR_PRICE)
        archive.call(PROJECT, prices.set_price, PriceRequest(basis=rent, since=runs[0].commit.time.date()))
        volume = VolumeRequest(per_month=MONTHLY_TOKENS, mix=[WeightRequest(case="*batch=8*")])
        archive.call(PROJECT, prices.set_traffic, TrafficRequest(output_tokens=volume))
        archive.catch_up(PROJECT)


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        load(url := f"sqlite:///{folder}/results.db")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        with serving(url, Path(folder)) as server, closing(browser):
            tab = browser.new_page(viewport={"width": 1280, "height": 860}, device_scale_factor=1.5)
            tab.goto(f"{server.url}/alerts/1?project={PROJECT}")
            tab.wait_for_selector("[data-drawn]")
            tab.screenshot(path=ROOT / "docs/dashboard.png")


if __name__ == "__main__":
    main()

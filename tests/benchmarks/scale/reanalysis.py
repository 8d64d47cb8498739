"""Every series analysed anew, beside `asv publish` on the same results and git repository."""

import os
import statistics
import subprocess
import sys
import time

from tests.benchmarks.importing import make_commits, make_results
from tests.fixtures.server import serving

SERIES, COMMITS, PROJECT = 200, 1000, "synthetic"
THRESHOLDS = (0.011, 0.012, 0.013)  # a change of any setting calls for it


def reanalysis(cluster, folder):
    root = folder / PROJECT
    planted = make_results(root, SERIES, make_commits(root, COMMITS))
    own = {name: value for name, value in os.environ.items() if not name.startswith("PERFWATCH_")}
    with cluster.database() as url:

        def seconds(*arguments):
            started = time.perf_counter()
            command, variables = [sys.executable, "-m", *arguments], own | {"PERFWATCH_DATABASE_URL": url}
            subprocess.run(command, cwd=root, env=variables, capture_output=True, check=True)
            return time.perf_counter() - started

        def by_command(threshold):
            seconds("perfwatch", "project", "set", "--project", PROJECT, "--threshold", f"{threshold:.1%}")
            return seconds("perfwatch", "alerts", "--project", PROJECT)

        published = seconds("asv", "publish")
        seconds("perfwatch", "import", "results", "--project", PROJECT)
        commanded = statistics.median(map(by_command, THRESHOLDS))
        with serving(url, folder) as server, server.client(PROJECT, "admin") as client:
            client.params = {"project": PROJECT}
            served = statistics.median(_by_service(client, threshold) for threshold in THRESHOLDS)
            alerts = client.get("/api/v1/alerts").json()["items"]
    assert {alert["commit"] for alert in alerts} == planted
    for title, taken in (
        ("`asv publish`, from its start to its exit", published),
        ("The service, from a change of settings to its analysis", served),
        ("`perfwatch alerts` after one, from its start to its exit", commanded),
    ):
        yield title, f"{taken:.1f}", f"{published / taken:.1f}"


def _by_service(client, threshold):
    started = time.perf_counter()
    project = client.patch("/api/v1/project", json={"threshold": threshold}).raise_for_status().json()
    while project["analysed_revision"] < project["revision"]:
        time.sleep(0.05)
        project = client.get("/api/v1/project").json()
    return time.perf_counter() - started

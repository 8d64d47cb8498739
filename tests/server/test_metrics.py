import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from perfwatch.errors import ConflictError
from perfwatch.model.agent import Check
from perfwatch.store import outbox
from perfwatch.store.vitals import vitals
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.operations import agents
from tests.fixtures.history import reading, run_at
from tests.fixtures.metrics import scraped
from tests.fixtures.project import wait_until

MANUAL = (Path(__file__).parents[2] / "docs" / "operating.md").read_text()


def test_requests_are_counted_by_route_and_nothing_is_named(client, project_name):
    client.get("/api/v1/comparisons/some-id")
    client.request("PROPFIND", "/some-id")
    stored = scraped(client)["results_stored_total"]
    run = run_at(0, [reading(1), reading(2, "norm")], project=project_name).model_dump_json()
    assert [client.post("/api/v1/runs", content=run).status_code for _ in range(2)] == [201, 200]
    wait_until(lambda: scraped(client)["worker_last_success_timestamp_seconds analysis"])

    figures = scraped(client)
    assert figures["results_stored_total"] == stored + 2
    assert figures["request_seconds_count GET /api/v1/comparisons/{comparison_id} 404"] >= 1
    assert figures["request_seconds_count other other 404"] >= 1
    assert not re.search("some-id|acme|PROPFIND", client.get("/metrics").text)


def test_the_manual_lists_every_metric_and_its_rules_use_no_other(client):
    served = set(re.findall(r"# TYPE perfwatch_(\w+)", client.get("/metrics").text))
    section = MANUAL.partition("## Metrics")[2].partition("\n## ")[0]
    table, rules, _ = re.split("```(?:yaml)?", section)
    assert {name for name in served if not name.endswith("_created")} <= set(re.findall(r"`(\w+)", table))
    (group,) = yaml.safe_load(rules)["groups"]
    for rule in group["rules"]:
        used = re.findall(r"perfwatch_(\w+)", rule["expr"])
        assert used
        assert {name.removesuffix("_count") for name in used} <= served


def test_what_waits_is_counted_and_aged(fleet):
    def in_an_hour(heard_within=timedelta(hours=2)):
        with fleet.database.reading() as connection:
            return vitals(connection, datetime.now(UTC) + timedelta(hours=1), heard_within)

    fleet.commit(1)
    agent = fleet.agent()
    fleet.look()
    agent.call(agents.check_device, agent.id, Check(device="GPU-1", faults=["Xid 79"]))
    fleet.think()
    assert (in_an_hour().unanalysed_projects, in_an_hour().analysis_lag) == (0, 0)

    DatabaseArchive(fleet.database).save_run(run_at(0, [reading(1)]))
    with fleet.database.writing() as connection:
        outbox.post(connection, 1, "title", "body")
    found, an_hour = in_an_hour(), pytest.approx(3600, abs=300)
    assert (found.unanalysed_projects, found.analysis_lag) == (1, an_hour)
    assert (found.jobs, found.job_wait) == ({"queued": 1, "running": 0}, an_hour)
    assert (found.messages, found.message_wait) == (len(fleet.messages()), an_hour)
    assert (found.agents, found.quarantined_devices, in_an_hour(timedelta(minutes=2)).agents) == (1, 1, 0)
    fleet.set(repository=str(fleet.remote.root / "absent"))
    fleet.look()
    assert in_an_hour().failing == {"remote": 1, "github_link": 0, "pull_request": 0}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_what_is_rolled_back_is_not_counted(database):
    before = database.committed("results")
    with pytest.raises(ConflictError):
        DatabaseArchive(database).save_runs([run_at(0, [reading(1)]), run_at(1, [reading(1, unit="J")])])
    assert database.committed("results") == before

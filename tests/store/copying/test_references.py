"""Fails when the schema gains a place for ids that the copy has not been told of."""

import re
from typing import get_args, get_origin

import pytest
from pydantic import BaseModel
from sqlalchemy import JSON, Integer, UniqueConstraint

from perfwatch.model.agent import Registration
from perfwatch.model.alert import Evidence, Finding
from perfwatch.model.comparison import ComparisonHeader
from perfwatch.model.explanation import Explanation
from perfwatch.model.github import Hint, Link, PullRecord
from perfwatch.model.job import Work
from perfwatch.model.price import PriceTerms
from perfwatch.model.project import BudgetTerms, ProjectSettings
from perfwatch.model.run import Duration, Telemetry
from perfwatch.model.run import Testbed as Hardware
from perfwatch.model.series import Standing
from perfwatch.model.traffic import Traffic
from perfwatch.store.agents import DeviceRecord
from perfwatch.store.copying.references import UNDECLARED, InJson, of_project, references_in
from perfwatch.store.copying.room import UNIQUE
from perfwatch.store.tables import metadata

ADVICE = "if it holds rows' ids, add it to UNDECLARED in store/copying/references.py, and else to this test"
COLUMNS = [column for table in metadata.sorted_tables for column in table.columns]
# Those that look as if they could hold a row's id, and do not.
PLAIN_COLUMNS = {
    "agents": "faults",
    "alerts": "number position",
    "analyses": "revision",
    "comparisons": "public_id",
    "deliveries": "pending_for",
    "devices": "id",
    "explanations": "public_id size",
    "github_links": "repository_id dispatch_count",
    "investigations": "ended_at_revision",
    "jobs": "failures",
    "outbox": "attempts",
    "projects": "revision edited_at_revision",
    "pull_alerts": "pull_number",
    "pulls": "number wakes failures",
    "results": "trial_count rounds status gpus",
    "runs": "public_id ancestor_count",
    "traces": "position size",
    "verdicts": "position processes gpus",
}
# What each JSON column holds, and the paths to its integers that are no row's id.
DOCUMENTS = {
    "agents.registration": (Registration, "testbed.count"),
    "alert_events.detail": (dict[str, str | None], ""),
    "alerts.evidence": (Evidence, "counts.value suspect_count"),
    "alerts.known": (dict[str, float], ""),
    "budgets.terms": (BudgetTerms, ""),
    "cases.params": (dict[str, str], ""),
    "comparisons.counts": (dict[str, int], "value"),
    "comparisons.header": (ComparisonHeader, "testbed.count pull_request.number"),
    "deliveries.hint": (Hint, "number"),
    "devices.record": (DeviceRecord, "ecc_errors"),
    "environments.facts": (dict[str, str], ""),
    "explanations.document": (
        Explanation,
        "testbed.count "
        + " ".join(
            f"cases.*.kernels.*.{side}.{fact}"
            for side in ("base", "head")
            for fact in ("registers", "spills", "shared_bytes")
        ),
    ),
    "findings.detail": (Finding, ""),
    "github_links.link": (Link, "repository_id"),
    "investigations.commits": (dict[str, tuple[list[str], int, str]], "value"),
    "investigations.findings": (list[Finding], ""),
    "investigations.suspicions": (list[Finding], ""),
    "investigations.undecided": (list[int], ""),
    "jobs.work": (Work, "processes probe.processes pull_request.number"),
    "leases.devices": (list[str], ""),
    "leases.testbed": (Hardware, "count"),
    "prices.terms": (PriceTerms, "gpus"),
    "projects.settings": (ProjectSettings, "gpus backfill"),
    "projects.traffic": (Traffic, ""),
    "pulls.record": (
        PullRecord,
        "rounds.*.number rounds.*.forks_ahead.key rounds.*.rivals.key rounds.*.check.id round_count "
        "last_read comment.id alert_comments.key alert_comments.value.id triaged.* "
        "rounds.*.check.doubles.* comment.doubles.* alert_comments.value.doubles.*",
    ),
    "runs.ancestors": (list[str], ""),
    "runs.durations": (list[Duration], "*.gpus"),
    "runs.gpus": (list[int], "*"),
    "runs.hardware": (Hardware, "count"),
    "standings.standing": (Standing, "points"),
    "telemetry.trials": (
        list[Telemetry],
        "*.lowest_clock_mhz *.highest_clock_mhz *.memory_clock_mhz *.highest_temperature_c",
    ),
}


def integers_in(kind, *path):
    if kind is int:
        return {".".join(path)}
    if get_origin(kind) is list:
        inside = [(get_args(kind)[0], "*")]
    elif get_origin(kind) is dict:
        inside = zip(get_args(kind), ("key", "value"), strict=True)
    elif isinstance(kind, type) and issubclass(kind, BaseModel):
        inside = [(field.annotation, name) for name, field in kind.model_fields.items()]
    else:
        inside = [(each,) for each in get_args(kind)]
    return {found for each, *step in inside for found in integers_in(each, *path, *step)}


def test_every_column_that_could_be_an_id_is_known():
    doubtful = [c for c in COLUMNS if isinstance(c.type, Integer) or re.search(r"(^|_)ids?$", c.name)]
    plain = {f"{table}.{name}" for table, names in PLAIN_COLUMNS.items() for name in names.split()}
    assert {str(column) for column in doubtful if not references_in(column)} == plain, ADVICE
    assert UNDECLARED.keys() <= set(map(str, COLUMNS))


def test_every_integer_inside_json_is_known():
    assert {str(column) for column in COLUMNS if isinstance(column.type, JSON)} == DOCUMENTS.keys(), ADVICE
    for name, (kind, plain) in DOCUMENTS.items():
        ids = [each.path for each in UNDECLARED.get(name, []) if isinstance(each, InJson)]
        assert sorted(integers_in(kind)) == sorted([*ids, *plain.split()]), f"{name}: {ADVICE}"


def test_every_key_that_projects_share_is_checked_for_clashes():
    shared = set()
    for table in metadata.sorted_tables:
        unique = [each for each in table.constraints if isinstance(each, UniqueConstraint)]
        for key in (table.primary_key, *unique, *(index for index in table.indexes if index.unique)):
            if not any(map(references_in, key.columns)):
                shared.update(map(str, key.columns))
    assert shared == set(map(str, UNIQUE))


def test_every_table_belongs_to_a_project():
    for table in metadata.sorted_tables:
        assert of_project(table, 1) is not None


@pytest.mark.parametrize(
    ("column", "before", "after"),
    [
        ("github_links.dispatched_job", 0, 0),
        ("github_links.dispatched_job", 2, 12),
        ("investigations.undecided", "[1, 2]", "[11, 12]"),
        ("investigations.findings", '[{"series": 1, "proof": null}]', '[{"series": 11, "proof": null}]'),
        ("pulls.record", '{"rounds": [{"number": 1}]}', '{"rounds": [{"number": 1}]}'),
        ("leases.reason", "cancelled by ops 2 (token 2)", "cancelled by ops 2 (token 12)"),
        ("outbox.body", "exit 2: perfwatch jobs show 2", "exit 2: perfwatch jobs show 12"),
    ],
)
def test_only_the_ids_move(column, before, after):
    for reference in UNDECLARED[column]:
        before = reference.shifted(before, 10)
    assert before == after

from datetime import UTC, datetime, timedelta

import pytest

from perfwatch.errors import ConflictError, InvalidError, NotFoundError
from perfwatch.model.explanation import ExplanationWithTraces, Trace
from perfwatch.model.project import ProjectSettings
from perfwatch.settings import Settings
from perfwatch.store import comparisons, explanations
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.operations.projects import change_project
from perfwatch.tracking.retention import prune_all
from tests.fixtures.documents import comparison
from tests.fixtures.explanations import BASE, HEAD, TRACE, explained_case, explanation, with_traces
from tests.fixtures.history import PROJECT


def save(database, name, trusted=True, trace=TRACE, **changed):
    traces = [Trace(case=0, side=side, gzip=trace) for side in ("base", "head")]
    explained = ExplanationWithTraces(explanation=explanation(id=name, **changed), traces=traces)
    with database.writing() as connection:
        return explanations.save(connection, explained, trusted=trusted)


def traces_held(database):
    """How many each stored explanation has."""
    with database.reading() as connection:
        stored = explanations.newest(connection, None, 100)
        return {each.id: len(explanations.held_traces(connection, each.id)) for each in stored}


def change(database, **settings):
    DatabaseArchive(database).call(PROJECT, change_project, ProjectSettings(**settings))


def test_an_id_names_one_content_in_all_projects(database):
    assert [save(database, "a"), save(database, "a")] == [True, False]
    for other in ({"seconds": 1}, {"project": "other"}, {"trace": TRACE + b"\0"}):
        with pytest.raises(ConflictError, match="already names another"):
            save(database, "a", **other)
    with database.reading() as connection:
        assert explanations.load_trace(connection, "a", 0, "head", [PROJECT]) == TRACE
        with pytest.raises(NotFoundError):
            explanations.load_trace(connection, "a", 0, "head", ["other"])


def test_the_oldest_traces_of_a_project_make_room_and_their_documents_stay(database):
    large = TRACE + bytes(200_000)
    save(database, "theirs", trace=large, project="other")
    save(database, "a", trace=large)
    change(database, trace_megabytes=1)
    for name in "bc":
        save(database, name, trace=large)
    assert traces_held(database) == {"theirs": 2, "a": 0, "b": 2, "c": 2}
    assert not save(database, "a", trace=large), "a retry brings none back"
    change(database, trace_megabytes=0.5)
    assert traces_held(database) == {"theirs": 2, "a": 0, "b": 0, "c": 2}


def test_traces_expire_by_their_arrival_whatever_date_they_claim(database):
    save(database, "a", created_at=datetime(2999, 1, 1, tzinfo=UTC))
    save(database, "b", created_at=datetime(1999, 1, 1, tzinfo=UTC), project="other")
    change(database, trace_days=7)
    held = []
    for days in (6, 8, 31):
        prune_all(database, Settings(), datetime.now(UTC) + timedelta(days))
        held.append(traces_held(database))
    assert held == [{"a": 2, "b": 2}, {"a": 0, "b": 2}, {"a": 0, "b": 0}]


def test_documents_are_bounded_and_a_pull_request_pushes_out_no_trusted_one(database, monkeypatch):
    size = len(explanation().model_dump_json(exclude_defaults=True))
    monkeypatch.setattr(explanations, "BYTES_KEPT", int(2.5 * size))
    for name in "abcdef":
        save(database, name, trusted=name in "abc")
    assert traces_held(database) == dict.fromkeys("bcef", 2)
    with pytest.raises(InvalidError, match="2 MiB"):
        save(database, "g", cases=[explained_case(notes=["x" * 4000] * 20)] * 30)


def test_only_a_pull_requests_comparison_shows_what_a_pull_request_could_have_sent(database):
    def shown(purpose="pull_request", **changed):
        measured = comparison(base={"label": "a", "sha": BASE}, head={"label": "b", "sha": HEAD})
        measured.head.purpose = purpose
        with database.writing() as connection:
            comparisons.save(connection, measured)
            found = explanations.of_comparison(connection, measured.comparison.model_copy(update=changed))
        return [each.id for each in found]

    save(database, "trusted")
    save(database, "untrusted", trusted=False)
    save(database, "reversed", base=HEAD, head=BASE)
    save(database, "laptop", testbed={"cpu": "M3"})
    save(database, "theirs", project="other")
    edited = explanation(id="edited")
    edited.head.dirty = True
    DatabaseArchive(database).save_explanation(with_traces(edited))
    assert (shown(), shown("bisection"), shown(head=edited.head)) == (
        ["untrusted", "trusted"],
        ["trusted"],
        [],
    )
    with database.reading() as connection:
        assert [each.id for each in explanations.between(connection, PROJECT, BASE, HEAD)] == [
            "laptop",
            "trusted",
        ]


@pytest.mark.parametrize("trusted", [True, False])
def test_a_pull_requests_shell_lines_are_not_kept(database, trusted):
    assert [save(database, "e", trusted), save(database, "e", trusted)] == [True, False]
    with database.reading() as connection:
        assert bool(explanations.load(connection, "e").cases[0].commands) is trusted

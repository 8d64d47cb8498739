import statistics
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, func, select

from perfwatch.errors import ConflictError, NotFoundError
from perfwatch.model.fields import case_key
from perfwatch.model.run import Run
from perfwatch.store import runs, tables
from perfwatch.store.bulk import BATCH
from perfwatch.tracking.archive import DatabaseArchive
from tests.fixtures.documents import H100, result, run, sha


def save(database, document):
    with database.writing() as connection:
        return runs.save(connection, document)


def export(database, project="acme/engine"):
    with database.reading() as connection:
        return [
            Run.model_validate_json(each.model_dump_json()) for each in runs.load_all(connection, project)
        ]


def query(database, statement):
    with database.reading() as connection:
        return connection.execute(statement).all()


def row_counts(database):
    return {
        name: query(database, select(func.count()).select_from(table))[0][0]
        for name, table in tables.metadata.tables.items()
    }


def content(document):
    results = sorted(document.results, key=lambda each: (case_key(each.benchmark, each.params), each.metric))
    return document.model_copy(update={"id": None, "results": results}).model_dump()


def chain(*names):
    return {"sha": sha(names[0]), "ancestors": [sha(name) for name in names[1:]]}


names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
zones = st.sampled_from([UTC, timezone(timedelta(hours=-7, minutes=-30))])
moments = st.datetimes(datetime(1950, 1, 1), datetime(2200, 1, 1), timezones=zones)  # noqa: DTZ001
identities = {"benchmark": names, "metric": names, "params": st.dictionaries(names, names, max_size=2)}
measured_results = st.fixed_dictionaries(
    identities
    | {
        "unit": st.sampled_from(["s", "ms", "GiB", "W", "tok/s", "widgets"]),
        "trials": st.lists(st.lists(st.floats(0, 1e80), min_size=1, max_size=3), min_size=2, max_size=2),
    },
    optional={
        "better": st.sampled_from(["lower", "higher", None]),
        "gating": st.booleans(),
        "method": names,
        "version": names,
        "rounds": st.integers(0, 10),
        "gpus": st.integers(1, 8),
        "telemetry": st.just([{"steady": False, "lowest_clock_mhz": 0, "throttle_reasons": ["power"]}, {}]),
    },
)
absent_results = st.fixed_dictionaries(
    identities | {"status": st.sampled_from(["failed", "skipped", "unavailable"])}, optional={"reason": names}
)
run_changes = st.fixed_dictionaries(
    {
        "results": st.lists(
            measured_results | absent_results, max_size=4, unique_by=lambda each: each["metric"]
        ),
        "commit": st.fixed_dictionaries(
            {"sha": st.just(sha(1))}, optional={"time": moments, "subject": names, "branch": names}
        ),
        "environment": st.dictionaries(names, names, max_size=2),
    },
    optional={
        "id": names,
        "dirty": st.booleans(),
        "purpose": st.just("confirmation"),
        "started_at": moments,
        "idle_watts": st.floats(0, 1000),
        "testbed": st.just({"accelerator": H100, "count": 8, "cpu": "EPYC"}),
    },
)


def test_ids_from_a_rolled_back_transaction_are_not_used_again(database):
    archive = DatabaseArchive(database)
    first = run(id="a", results=[result(benchmark="lost")])
    with pytest.raises(ConflictError):
        archive.save_runs([first, run(id="a")])
    archive.save_runs([run(id="b", results=[result(benchmark="other")])])
    archive.save_runs([first])
    assert [each.results[0].benchmark for each in archive.load_runs(first.project)] == ["other", "lost"]


class TestExport:
    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(run_changes)
    def test_gives_back_what_was_saved(self, database, changes):
        original = run(project=uuid.uuid4().hex, **changes)
        save(database, original)
        (exported,) = export(database, original.project)
        assert content(exported) == content(original)
        assert not save(database, exported).created

    def test_each_run_keeps_what_it_said_of_its_commit(self, database):
        described = chain("c", "b", "a") | {"time": "2026-12-01T09:30:00Z", "subject": "Fuse the norm"}
        originals = [
            run(commit=commit) for commit in (chain("c"), described, described | {"subject": "Fuse"})
        ]
        for original in originals:
            save(database, original)
        exported = export(database)
        assert [each.commit for each in exported] == [each.commit for each in originals]
        assert not any(save(database, each).created for each in exported)

    def test_more_cases_and_ancestors_than_one_batch(self, database):
        many = [result(params={"n": str(n)}) for n in range(BATCH + 1)]
        save(database, run(results=many, commit=chain(*range(1, BATCH + 2))))
        second = run(results=many, commit=chain(*range(BATCH + 2)))
        save(database, second)
        assert content(export(database)[1]) == content(second)
        assert row_counts(database)["series"] == BATCH + 1

    def test_an_unknown_project_names_the_known_ones(self, database):
        save(database, run())
        with pytest.raises(NotFoundError, match="Stored projects: acme/engine"):
            export(database, "acme/typo")


class TestIdentity:
    def test_the_same_content_in_another_order_or_unit_is_the_same_run(self, database):
        first = save(database, run(results=[result(metric="a"), result(metric="b")]))
        again = save(
            database, run(results=[result(metric="b", unit="ms", trials=[[1e3, 2e3]]), result(metric="a")])
        )
        assert (first.created, again.created, again.public_id) == (True, False, first.public_id)

    def test_an_id_cannot_be_reused_for_other_content(self, database):
        assert save(database, run(id="nightly")).created
        assert not save(database, run(id="nightly")).created
        with pytest.raises(ConflictError, match="'nightly' already names"):
            save(database, run(id="nightly", results=[result()]))

    def test_ids_belong_to_a_project(self, database):
        save(database, run(id="nightly"))
        assert save(database, run(id="nightly", project="acme/other")).created

    def test_the_longest_names_fit_in_the_indexes(self, database):
        name = "".join(chr(0x10000 + n * 1999) for n in range(500))
        original = run(id=name, project=name, results=[result(benchmark=name, metric=name)])
        save(database, original)
        assert export(database, name) == [original]


class TestSeries:
    def test_the_summary_is_the_median_of_medians(self, database):
        save(database, run(results=[result(trials=[[1, 1, 100], [2], [6, 8]])]))
        ((value, spread),) = query(database, select(tables.results.c.value, tables.results.c.spread))
        assert (value, spread) == (2, pytest.approx(statistics.stdev([1, 2, 7])))

    def test_hardware_splits_a_series_and_environment_does_not(self, database):
        save(database, run(results=[result(params={"a": "1", "b": "2"})]))
        save(database, run(results=[result(params={"b": "2", "a": "1"})], environment={"host": "gpu-8"}))
        assert row_counts(database)["series"] == 1
        save(database, run(results=[result(params={"a": "1", "b": "2"})], testbed={"accelerator": "H200"}))
        assert row_counts(database)["series"] == 2

    @pytest.mark.parametrize("changes", [{"unit": "J"}, {"better": "higher"}])
    def test_a_conflict_stores_nothing(self, database, changes):
        save(database, run(results=[result()]))
        before = row_counts(database)
        results = [result(benchmark="new"), result(**changes)]
        with pytest.raises(ConflictError, match=rf"results\.1\.{next(iter(changes))}"):
            save(database, run(commit=chain("new", "newer"), environment={"a": "b"}, results=results))
        assert row_counts(database) == before

    def test_a_pull_request_decides_neither_unit_nor_default_branch(self, database):
        save(database, run(purpose="pull_request", results=[result(unit="J")]))
        save(database, run(commit=chain("a") | {"branch": "trunk"}, results=[result()]))
        save(database, run(commit=chain("b") | {"branch": "topic"}, results=[result()]))
        assert query(database, select(tables.series.c.unit)) == [("s",)]
        assert query(database, select(tables.projects.c.default_branch)) == [("trunk",)]

    def test_deleting_a_run_takes_its_samples(self, database):
        save(database, run())
        with database.writing() as connection:
            connection.execute(delete(tables.runs))
        assert row_counts(database)["samples"] == 0

    def test_stored_cases_are_those_with_an_outcome_in_history(self, database):
        results = [
            result(benchmark="measured", version="2"),
            result(benchmark="failed", status="failed", trials=[]),
            result(benchmark="voided", status="unavailable", trials=[]),
        ]
        save(database, run(results=results))
        for elsewhere in ({"dirty": True}, {"testbed": {"cpu": "x"}}, {"commit": chain(1)}, {"project": "x"}):
            save(database, run(**elsewhere))
        with database.reading() as connection:
            stored = runs.stored_cases(connection, "acme/engine", sha("child"), H100)
        assert {(case.benchmark, case.version) for case in stored} == {("measured", "2"), ("failed", None)}


class TestCommits:
    def test_chains_join_up_in_any_order(self, database):
        for names in ("d", "ba", "dc", "cb"):
            save(database, run(commit=chain(*names)))
        parents = dict(query(database, select(tables.commits.c.sha, tables.commits.c.parent_sha)))
        assert parents == {sha("d"): sha("c"), sha("c"): sha("b"), sha("b"): sha("a"), sha("a"): None}

    def test_a_commit_has_one_first_parent(self, database):
        save(database, run(commit=chain("b", "a")))
        with pytest.raises(ConflictError, match=f"is stored as {sha('a')}"):
            save(database, run(commit=chain("b", "x")))

    def test_two_runs_cannot_make_a_loop(self, database):
        save(database, run(commit=chain("c", "b", "a")))
        with pytest.raises(ConflictError, match="its own ancestor"):
            save(database, run(commit=chain("a", "x", "c")))


class TestConcurrentWriters:
    WRITERS = 6

    def race(self, database, document_of):
        start = threading.Barrier(self.WRITERS)

        def write(number):
            start.wait()
            try:
                return save(database, document_of(number)).created
            except ConflictError:
                return "conflict"

        with ThreadPoolExecutor(self.WRITERS) as pool:
            return list(pool.map(write, range(self.WRITERS)))

    def test_different_runs_share_one_new_project_and_its_series(self, database):
        assert self.race(database, lambda n: run(commit=chain(n, "root"))) == [True] * self.WRITERS
        counts = row_counts(database)
        assert (counts["projects"], counts["series"], counts["results"]) == (1, 2, 2 * self.WRITERS)

    def test_retries_store_one_run(self, database):
        assert sorted(self.race(database, lambda _: run())) == [False] * (self.WRITERS - 1) + [True]

    def test_one_of_them_gets_a_contested_id(self, database):
        outcomes = self.race(database, lambda n: run(id="same", commit=chain(n)))
        assert (outcomes.count(True), outcomes.count("conflict")) == (1, self.WRITERS - 1)
        assert row_counts(database)["commits"] == 1

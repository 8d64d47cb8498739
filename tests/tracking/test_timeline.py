"""History as the series' routes show it."""

import pytest

from perfwatch.errors import ConflictError, NotFoundError
from perfwatch.model.series import AliasRequest, CaseName
from perfwatch.tracking.operations import projects, series
from tests.fixtures.documents import H100, sha
from tests.fixtures.history import PROJECT, noisy, reading, run_at, runs_of


def commits(points):
    return [point.commit for point in points]


class TestOrder:
    def test_first_parents_decide_and_not_dates_or_arrival(self, watched):
        watched.add(*(run_at(number, [reading(1)], day=day) for number, day in ((2, 0), (0, 5), (1, 5))))
        assert commits(watched.points()) == [sha(0), sha(1), sha(2)]

    def test_a_force_push_leaves_its_commits_stored_but_out_of_history(self, watched):
        watched.add(*runs_of([1, 2, 3]))
        watched.add(run_at(1, [reading(4)], name="rewritten", day=7))
        watched.add(*runs_of([5], start=3))  # a late result from before it
        assert commits(watched.points()) == [sha(0), sha("rewritten")]
        assert len(list(watched.archive.load_runs(PROJECT))) == 5

    def test_a_gap_is_counted_until_a_late_result_fills_it(self, watched):
        watched.add(*runs_of([1, None, None, 1]))
        assert [point.gap for point in watched.points()] == [0, 2]
        watched.add(*runs_of([1], start=1))
        assert [point.gap for point in watched.points()] == [0, 0, 1]

    def test_the_last_commits_can_be_read_alone(self, watched):
        watched.add(*runs_of([1, 2, 3, None, 5]))
        assert [point.value for point in watched.points(last=3)] == [3, 5]
        assert watched.points(last=99) == watched.points()

    def test_reruns_are_one_point_and_a_value_outweighs_a_failure(self, watched):
        watched.add(*(run_at(0, [reading(value)]) for value in (1, 9, "failed", 2)))
        assert [(point.value, point.runs) for point in watched.points()] == [(2, 3)]

    def test_pull_requests_and_dirty_trees_never_join(self, watched):
        outsiders = [{"purpose": "pull request"}, {"purpose": "bisection"}, {"dirty": True}]
        watched.add(*runs_of([100]))
        for more in outsiders:
            watched.add(*(run_at(n, [reading(120), reading(1, "only there")], **more) for n in (0, 1)))
        assert [point.value for point in watched.points()] == [100]

    def test_a_pull_request_has_no_say_in_a_commits_parent_date_or_subject(self, watched):
        forged = run_at(1, [reading(1)], ancestors=["stranger"], day=99, purpose="pull_request", id="forged")
        watched.add(forged, *runs_of([1, 1, 1]))
        assert [point.time.day for point in watched.points()] == [1, 2, 3]
        assert next(watched.archive.load_runs(PROJECT)) == forged

    def test_a_release_branch_shares_its_past_and_keeps_its_own_commits(self, watched):
        watched.add(*runs_of([1, 2, 3]), run_at(2, [reading(7)], name="backport", branch="release/1", day=9))
        assert [point.value for point in watched.points()] == [1, 2, 3]
        assert [point.value for point in watched.points(branch="release/1")] == [1, 2, 7]
        with pytest.raises(NotFoundError, match="release/2"):
            watched.points(branch="release/2")

    def test_the_default_branch_is_the_first_then_the_remotes_then_the_admins(self, watched):
        watched.add(*runs_of([1], branch="feature"), *runs_of([1], start=1, branch="other"))
        assert watched.call(projects.get_project).default_branch == "feature"
        watched.add(*runs_of([1], start=2, branch="feature", default_branch="trunk"))
        assert watched.call(projects.get_project).default_branch == "trunk"
        watched.add(*runs_of([2], default_branch="master"))  # late, from before it was renamed
        assert watched.call(projects.get_project).default_branch == "trunk"
        assert watched.set(default_branch="other").default_branch == "other"
        assert len(watched.points()) == 2

    def test_pages_carry_the_marks_across_their_edges(self, watched):
        watched.add(
            *runs_of([1], environment={"driver": "570"}), *runs_of([1], 3, environment={"driver": "580"})
        )
        assert watched.points(offset=1) == watched.points()[1:]


class TestIdentity:
    def test_hosts_share_a_series_and_are_marked_but_another_card_has_its_own(self, watched):
        watched.add(
            *(run_at(n, [reading(1)], environment={"host": f"gpu-{n}", "os": "Linux"}) for n in range(3))
        )
        marks = [
            [(c.fact, c.before, c.after) for c in point.environment_changes] for point in watched.points()
        ]
        assert marks == [[], [("host", "gpu-0", "gpu-1")], [("host", "gpu-1", "gpu-2")]]
        watched.add(*runs_of([1], start=3, testbed="NVIDIA H100 PCIe", environment={"host": "gpu-0"}))
        assert [each.testbed for each in watched.series()] == [H100, "NVIDIA H100 PCIe"]

    def test_equal_names_in_two_suites_and_odd_names_stay_apart_and_intact(self, watched):
        names = ["a.decode", "b.decode", "k::gemm<128,64>/`x`|@name", "100%_[a]"]
        watched.add(run_at(0, [reading(1, name) for name in names]))
        assert [each.benchmark for each in watched.series()] == sorted(names)
        assert [each.benchmark for each in watched.series(search="%_[A")] == ["100%_[a]"]

    def test_units_of_one_dimension_make_one_level(self, watched):
        units = [(1.0, "ms")] * 10 + [(1000, "us")] * 10
        watched.add(*(run_at(n, [reading(value, unit=unit)]) for n, (value, unit) in enumerate(units)))
        assert [point.value for point in watched.points()] == pytest.approx([0.001] * 20)
        assert watched.alerts() == []

    def test_failed_skipped_and_zero_are_three_things(self, watched):
        watched.add(*runs_of(["failed", "skipped", 0]))
        assert [(p.status, p.value, p.spread) for p in watched.points()] == [
            ("failed", None, None),
            ("skipped", None, None),
            ("ok", 0, None),
        ]

    @pytest.mark.parametrize("field", ["method", "version"])
    def test_a_new_method_is_a_break_that_blames_no_commit(self, watched, field):
        values = enumerate(noisy([1] * 15 + [7] * 15))
        watched.add(*(run_at(n, [reading(value, **{field: str(n >= 15)})]) for n, value in values))
        assert [point.commit for point in watched.points() if point.breaks] == [sha(15)]
        assert watched.alerts() == []


class TestRenaming:
    OLD, NEW = CaseName(benchmark="gemm"), CaseName(benchmark="matmul", params={"dtype": "bf16"})

    @pytest.fixture(autouse=True)
    def renamed(self, watched):
        values = noisy([100] * 15 + [110] * 10)
        names = [self.OLD] * 15 + [self.NEW] * 10
        watched.add(*(run_at(n, [reading(values[n], **dict(names[n]))]) for n in range(25)))

    def test_one_is_gone_and_one_new_until_an_alias_joins_them_reversibly(self, watched):
        def apart():
            return [(each.case, each.standing.health) for each in watched.series()]

        assert (apart(), watched.alerts()) == ([("gemm", "gone"), ("matmul(dtype=bf16)", "new")], [])
        alias = watched.call(series.join_cases, AliasRequest(old=self.OLD, new=self.NEW))
        assert len(watched.points()) == 25
        (alert,) = watched.alerts()
        assert (alert.commit, alert.changes[0].case) == (sha(15), "matmul(dtype=bf16)")
        watched.call(series.part_cases, alias.id)
        assert (apart(), watched.alerts()) == ([("gemm", "gone"), ("matmul(dtype=bf16)", "new")], [])

    def test_loops_forks_strangers_and_other_units_are_refused(self, watched):
        watched.add(run_at(25, [reading(1, "joules", unit="J")]))
        watched.call(series.join_cases, AliasRequest(old=self.OLD, new=self.NEW))
        joules = CaseName(benchmark="joules")
        for old, new, cause in (
            (self.NEW, self.OLD, "its own past"),
            (self.NEW, self.NEW, "its own past"),
            (self.OLD, joules, "already"),
            (self.NEW, joules, "differ in unit"),
        ):
            with pytest.raises(ConflictError, match=cause):
                watched.call(series.join_cases, AliasRequest(old=old, new=new))
        with pytest.raises(NotFoundError, match="new: history has no case typo"):
            watched.call(series.join_cases, AliasRequest(old=self.NEW, new=CaseName(benchmark="typo")))

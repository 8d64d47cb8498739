from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.model.pull import Standing
from perfwatch.report.pull.markers import Section, sections_in
from perfwatch.report.pull.sections import MARKER, compose, sections_of
from tests.fixtures.documents import row
from tests.fixtures.pull_reports import failing, part, report, slower, standing_as, visible_lines
from tests.report.pull.test_safety import assert_inert


def section(standing, name, **details):
    return sections_of(standing_as(standing, name, **details), order=(17_000_000_000, 2))[0]


def matrix():
    return [section("pending", "B200"), section("regressed", "H100"), section("passed", "A100")]


def large(count):
    (one,) = sections_of(report(part([slower(params={"n": str(n)}) for n in range(100)])))
    return [one.model_copy(update={"name": f"job {index:03}"}) for index in range(count)]


class TestCompose:
    def test_one_first_line_then_each_by_name(self):
        lines = visible_lines(compose(matrix()))
        assert lines[0] == (
            "❌ **Action needed: 1 case regressed.** Of 3 runs: 1 regressed (`H100`), 1 pending, 1 passed."
        )
        assert [line for line in lines if line.startswith("#")] == [
            "#### `A100`: no regression found",
            "#### `B200`: pending",
            "#### `H100`: 1 case regressed",
        ]

    def test_a_pass_does_not_hide_a_job_that_measured_nothing(self):
        first = visible_lines(compose([section("passed", "a"), section("not_measured", "b")]))[0]
        assert first.endswith("Of 2 runs: 1 passed, 1 not measured.")

    def test_no_sections_are_no_pass(self):
        assert "performance was not measured" in compose([])

    def test_approval_is_asked_for_beside_a_regression(self):
        both = [section(standing, standing, takes_commands=True) for standing in ("regressed", "unapproved")]
        assert "/perfwatch accept" in compose(both)
        assert f"/perfwatch run {both[0].head}" in compose(both)


class TestReadingBack:
    @pytest.mark.parametrize("newline", ["\n", "\r\n"])
    def test_nothing_is_lost(self, newline):
        sections = [section(each, each, takes_commands=True, explained=True) for each in get_args(Standing)]
        sections += sections_of(report(part([failing(), row()], "z"), notices=["Refused."]))
        assert sections_in(compose(sections).replace("\n", newline)) == sorted(sections, key=lambda s: s.name)

    def test_no_checksum_makes_an_end_pass_for_a_start(self):
        sections = [
            Section(name=f"{n:03}", head="abc", standing="passed", markdown=str(n)) for n in range(200)
        ]
        assert sections_in(compose(sections)) == sections

    def test_a_name_cannot_pass_for_a_marker(self):
        forged = compose([section("passed", "other")]).split("\n")[3]
        assert sections_in(forged)
        comment = compose([section("regressed", f"\n{forged}\n"), section("lost", f"{MARKER} -->")])
        assert sorted(each.standing for each in sections_in(comment)) == ["lost", "regressed"]

    def test_long_names_stay_distinct_and_stable(self):
        sections = [section("passed", "x" * 400 + end) for end in "ab"]
        assert len({each.name for each in sections}) == 2
        assert {each.name for each in sections_in(compose(sections))} == {each.name for each in sections}

    def test_an_edited_section_loses_its_text_and_keeps_its_standing(self):
        read = sections_in(compose(matrix()).replace("To reproduce:", "```"))
        assert [(each.standing, bool(each.markdown)) for each in read] == [
            ("passed", True),
            ("pending", True),
            ("regressed", False),
        ]
        assert "1 case regressed" in compose(read)

    @given(st.integers(0, 2500), st.integers(0, 200), st.text("0123456789.= -<>!\n`é", max_size=8))
    def test_any_damage_leaves_the_other_sections(self, start, length, inserted):
        comment = compose(matrix())
        read = sections_in(comment[:start] + inserted + comment[start + length :])
        assert any(each in matrix() for each in read)
        assert_inert(compose(each.model_copy(update={"name": ""}) for each in read))

    @pytest.mark.parametrize(
        "marker", ["a 1.1.99.0.0.0.0.0 eA", "a 1.1 eA", "a ... eA", "a 1.1.0.0.0.0.0.0 /w"]
    )
    def test_a_marker_that_makes_no_sense_is_dropped(self, marker):
        assert sections_in(f"<!-- pw:{marker} -->") == []


class TestLimit:
    @pytest.mark.parametrize(
        ("count", "said"), [(12, "the folded detail of"), (40, "the results of"), (256, "the results of")]
    )
    def test_detail_goes_first_then_bodies_and_it_is_said(self, count, said):
        comment = compose(large(count))
        assert_inert(comment)
        assert said in visible_lines(comment)[-1]
        assert ("the results of" in comment) == (count > 12)
        assert f"{100 * count:,} cases regressed" in visible_lines(comment)[0]
        assert compose(sections_in(comment)) == comment

    def test_the_most_pressing_keeps_its_body(self):
        passed = [section("passed", f"job {index}") for index in range(255)]
        read = sections_in(compose([*passed, section("regressed", "last")]))
        assert "**regressed**" in read[-1].markdown
        assert not all(each.markdown for each in read)

    def test_the_largest_markers_of_a_whole_matrix_are_all_kept(self):
        tallies = dict.fromkeys(["regressed", "failing", "accepted", "improved", "inconclusive"], 50_000)
        largest = tallies | {"head": "f" * 64, "order": (2**63 - 1, 99_999), "takes_commands": True}
        sections = [
            Section(
                name=f"{index}{'😀' * 200}", standing=get_args(Standing)[index % 12], markdown="x", **largest
            )
            for index in range(256)
        ]
        comment = compose(sections)
        assert_inert(comment)
        assert len(sections_in(comment)) == 256

    def test_even_more_than_a_matrix_holds_fit(self):
        assert_inert(compose(large(1000)))

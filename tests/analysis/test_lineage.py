from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from perfwatch.analysis.lineage import Sighting, branch_order

START = datetime(2026, 1, 1, tzinfo=UTC)


def order(arrivals, chains, days=None, unnamed=""):
    """Commits are letters, and each chain runs from parent to child."""
    parents = dict.fromkeys([*arrivals, *"".join(chains)])
    for chain in chains:
        parents |= dict(zip(chain[1:], chain, strict=False))
    dates = {sha: START + timedelta(days[sha]) if sha in (days or {}) else None for sha in parents}
    sightings = {
        sha: Sighting(number, START + timedelta(seconds=number), sha not in unnamed)
        for number, sha in enumerate(arrivals)
    }
    return "".join(branch_order(sightings, parents, dates))


@given(st.permutations("abcdefg"), st.lists(st.integers(0, 3), min_size=7, max_size=7))
def test_a_chain_keeps_its_order_whatever_the_dates_and_arrivals(arrivals, days):
    assert order(arrivals, ["abcdefg"], dict(zip("abcdefg", days, strict=True))) == "abcdefg"


@given(st.permutations("abcxy"))
def test_a_dated_rewrite_wins_in_any_order_of_arrival(arrivals):
    assert order(arrivals, ["abc", "axy"], {"a": 0, "b": 1, "c": 2, "x": 3, "y": 3}) == "axy"


def test_without_telling_dates_the_line_heard_of_last_wins():
    assert order("abcx", ["abc", "ax"]) == "ax"
    assert order("abcx", ["abc", "ax"], {"a": 0, "b": 1, "c": 2, "x": 1}) == "ax"


def test_a_push_back_to_the_old_line_is_followed():
    assert order("abxc", ["abc", "ax"], {"a": 0, "b": 1, "x": 2, "c": 3}) == "abc"


def test_a_run_that_names_no_branch_displaces_none_that_does():
    assert order("abx", ["ab", "ax"], unnamed="x") == "ab"
    assert order("abx", ["abx"], unnamed="x") == "abx"


@given(st.permutations("bdef"))
def test_dates_order_only_what_no_chain_connects(arrivals):
    assert order(arrivals, ["ab", "cde"], {"b": 1, "d": 5, "e": 4, "f": 9}) == "abcdef"


def test_with_neither_chain_nor_dates_the_time_of_measuring_decides():
    assert order("cab", []) == "cab"


def test_a_long_chain_needs_no_recursion():
    parents = {str(n): str(n - 1) if n else None for n in range(20_000)}
    found = branch_order({"19999": Sighting(0, START, True)}, parents, dict.fromkeys(parents))
    assert found == list(parents)

from hypothesis import given
from hypothesis import strategies as st

from perfwatch.analysis.cost.frontier import frontier


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9))))
def test_it_holds_exactly_the_points_that_no_other_beats(points):
    unbeaten = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)}
    assert [points[index] for index in frontier(points)] == sorted(unbeaten)

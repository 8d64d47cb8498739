from hypothesis import given
from hypothesis import strategies as st

from perfwatch.bench.labels import LONGEST_LABEL, labels_of


def test_labels():
    assert labels_of(["fp8", 8, None, {"b", "a"}], str) == ["fp8", "8", "None", "{'a', 'b'}"]
    assert labels_of(["1", 1], str) == ["'1'", "1"]
    assert labels_of([object(), object()], str) == ["<object object> (0)", "<object object> (1)"]


@given(
    st.lists(st.one_of(st.integers(0, 3), st.text(max_size=3), st.text(max_size=2).map(("x" * 200).__add__)))
)
def test_labels_are_distinct_short_and_printable(values):
    labels = labels_of(values, str)
    assert len(set(labels)) == len(values)
    assert all(len(label) <= LONGEST_LABEL and label.isprintable() for label in labels)

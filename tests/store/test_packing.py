from hypothesis import given
from hypothesis import strategies as st

from perfwatch.store.packing import pack, unpack


@given(st.lists(st.lists(st.floats(allow_nan=False))))
def test_round_trip(trials):
    assert unpack(pack(trials)) == trials


def test_the_stored_form_never_changes():
    counts = "02000000 01000000 02000000"
    samples = "000000000000f03f 0000000000000040 000000000000e0bf"
    assert pack([[1.0], [2.0, -0.5]]) == bytes.fromhex(counts + samples)

import pytest

from perfwatch.report import numbers


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.000_250_26, "s", "250.3 µs"),
        (0.009_999_9, "s", "10.00 ms"),
        (0, "s", "0 s"),
        (125, "s", "125.0 s"),
        (3e-15, "s", "3.000e-06 ns"),
        (6.5e14, "FLOP/s", "650.0 TFLOP/s"),
        (-2048, "B", "−2.048 kB"),
        (12345.6, "tokens/s", "12,346 tokens/s"),
    ],
)
def test_quantity(value, unit, text):
    assert numbers.quantity(value, unit) == text


def test_values_side_by_side_take_the_smaller_ones_unit():
    assert numbers.scale_for("s", 0.0009, None, 0.0011) == (1e-6, "µs")


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (None, "–"),
        (0.0234, "+2.3%"),
        (-0.5, "−50.0%"),
        (-1e-5, "+0.0%"),
        (3.1, "+310%"),
        (1e9, ">9999%"),
        (-1e9, "<−9999%"),
    ],
)
def test_percent(share, text):
    assert numbers.percent(share) == text


@pytest.mark.parametrize(("seconds", "text"), [(0.2, "0 s"), (59.7, "1 min 0 s"), (3725, "1 h 2 min")])
def test_duration(seconds, text):
    assert numbers.duration(seconds) == text

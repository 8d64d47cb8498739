"""A damaged input is read or refused. tests/benchmarks/fuzzing.py goes on for longer."""

import pytest

from perfwatch.formats.catalogue import FORMATS
from tests.fuzzing.parsers import PARSERS, Parser, as_bytes, fuzz

ATTEMPTS = 80


def fail(data, error):
    raise AssertionError(f"on {data[:2000]!r}") from error


@pytest.mark.parametrize("name", PARSERS)
def test_nothing_but_a_refusal_is_raised(name, tmp_path):
    for seed in PARSERS[name].seeds:
        PARSERS[name].call(as_bytes(seed), tmp_path)
    assert fuzz(PARSERS[name], ATTEMPTS, 0, tmp_path, fail).accepted


def test_every_format_is_fuzzed():
    assert {each.name for each in FORMATS} <= PARSERS.keys()


def test_a_careless_parser_is_caught(tmp_path):
    careless = Parser(lambda data, _: int(float(data)), ["1.5"], (ValueError,))
    with pytest.raises(AssertionError):
        fuzz(careless, ATTEMPTS, 0, tmp_path, fail)

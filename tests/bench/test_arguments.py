import pytest

from perfwatch.bench.arguments import ARGUMENTS_VARIABLE, arguments


def test_a_side_has_no_arguments_unless_it_is_given_some(monkeypatch):
    monkeypatch.delenv(ARGUMENTS_VARIABLE, raising=False)
    assert arguments() == []
    monkeypatch.setenv(ARGUMENTS_VARIABLE, '["--name", "two words"]')
    assert arguments() == ["--name", "two words"]


@pytest.mark.parametrize("value", ["--fast", '"--fast"', "[1]"])
def test_anything_but_a_list_of_strings_is_refused(monkeypatch, value):
    monkeypatch.setenv(ARGUMENTS_VARIABLE, value)
    with pytest.raises(ValueError, match="JSON list of strings"):
        arguments()

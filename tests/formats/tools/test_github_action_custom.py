import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported

BENCHES = [
    {"name": "load", "unit": "ms", "value": 250, "range": "5%", "extra": "cold"},
    {"name": "decode", "unit": "tok/s", "value": "81.5", "range": 3},
]


def test_the_unit_names_the_metric_and_its_direction():
    imported = Imported(BENCHES)
    assert imported.format == "github-action-custom"
    assert [
        (each.benchmark, each.metric, each.median, each.better, each.gating) for each in imported.results
    ] == [
        ("load", "time", 0.25, "lower", True),
        ("decode", "tokens/s", 81.5, "higher", True),
    ]


def test_a_flag_gives_the_direction_that_the_workflow_set():
    imported = Imported([{"name": "recall", "unit": "Percent", "value": 97}], better="higher")
    assert imported.result("Percent").better == "higher"


def test_a_missing_unit_comes_from_the_flag():
    benches = [{"name": "load", "value": 250}]
    assert Imported(benches, unit="ms").result("value").median == 0.25
    with pytest.raises(InvalidError, match="--unit"):
        Imported(benches, is_dry_run=False)


def test_damage_is_named():
    with pytest.raises(InvalidError, match=r"2\.value: Field required"):
        Imported([*BENCHES, {"name": "save", "unit": "s"}])

from types import SimpleNamespace

import numpy as np
import pytest

from perfwatch.analysis.roofline import NoCeilingError, ceilings_of, least_seconds, placed
from perfwatch.measure.cases import Case, Suite
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.trials.metrics import ROOFLINE, from_roofline
from perfwatch.measure.trials.records import CaseRecord, SideRecord, Trial
from perfwatch.model.explanation import Position
from perfwatch.tracking.measuring.caveats import caveats

H100 = "NVIDIA H100 80GB HBM3"


def test_the_slower_of_arithmetic_and_traffic_sets_the_time():
    assert least_seconds(H100, 989e12, "bf16", 1e12, "memory") == pytest.approx(1)
    assert least_seconds(H100, 989e12, "fp8", 1e12, "memory") == pytest.approx(0.5, rel=0.001)
    assert least_seconds(H100, 989e12, "bf16", 6.7e12, "memory") == pytest.approx(2)
    assert least_seconds(H100, 0, "bf16", 32e9, "pcie") == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("card", "reason"),
    [("NVIDIA H100 PCIe", "no datasheet figures"), ("NVIDIA A100-SXM4-80GB", "has no fp8 arithmetic")],
)
def test_an_unknown_ceiling_is_not_guessed(card, reason):
    with pytest.raises(NoCeilingError, match=reason):
        least_seconds(card, 1, "fp8", 1, "memory")


@pytest.mark.parametrize(
    ("method", "link", "share"),
    [
        ("device-cold", "memory", 0.5),
        ("wall", "pcie", 0.5),
        ("device-warm", "memory", None),
        ("wall", "memory", None),
    ],
)
def test_a_share_is_given_only_where_the_roof_applies(method, link, share):
    moved = {"memory": 3.35e12, "pcie": 64e9}[link]
    prepared = {"amounts": {"bytes": moved}, "method": method, "link": link, "precision": "bf16"}
    readings = from_roofline(H100, np.array([[2.0]]), prepared)
    assert {metric: values.item() for metric, values in readings.items()} == (
        {ROOFLINE: share} if share else {}
    )


def place(card, flops, moved_bytes, is_cold=True, precision="bf16"):
    memory, arithmetic = ceilings_of(card, [precision], {"memory": 3e12, "bf16": 800e12})
    work = Position(seconds=1, flops=flops, moved_bytes=moved_bytes, precision=precision)
    return placed(work, memory, arithmetic[precision], is_cold)


def test_the_h100s_ridge_lies_near_295_flop_a_byte():
    assert [place(H100, intensity * 1e12, 1e12).bound for intensity in (294, 296)] == ["memory", "compute"]


def test_an_unknown_card_has_only_what_was_measured():
    assert place(H100, 400e12, 1e9).share_of_roof == pytest.approx(400 / 989)
    assert place("NVIDIA L4", 400e12, 1e9).share_of_roof == pytest.approx(0.5)
    assert place("NVIDIA L4", 400e12, 1e9, precision="fp8").share_of_roof is None


@pytest.mark.parametrize(
    ("card", "flops", "moved_bytes", "is_cold", "is_impossible"),
    [
        (H100, 0, 3.3e12, True, False),
        (H100, 0, 3.4e12, True, True),
        (H100, 0, 9e12, False, False),
        (H100, 1e15, 9e12, False, True),
        ("NVIDIA L4", 0, 3.4e12, True, False),
        ("NVIDIA L4", 0, 4e12, True, True),
    ],
)
def test_a_result_above_the_roof_is_an_error(card, flops, moved_bytes, is_cold, is_impossible):
    assert place(card, flops, moved_bytes, is_cold).is_impossible is is_impossible


@pytest.mark.parametrize("share", [0.97, 1.2])
def test_a_comparison_notes_a_result_above_the_roof(share):
    measured = SideRecord(blocks=[[Trial({ROOFLINE: np.array([[share]])})]])
    record = CaseRecord(Case(benchmark="b.time_copy"), {"base": SideRecord(), "head": measured})
    rig = SimpleNamespace(saw_project_code=True, machine=Machine(None))
    scheduler = SimpleNamespace(out_of_time=False)
    notes = caveats([record], Suite([], {}), rig, scheduler)
    assert ["measuring error" in note for note in notes] == [True] * (share > 1)

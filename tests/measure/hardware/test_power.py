"""Energy from replayed counters."""

import time

import pytest

from perfwatch.analysis.energy import UnusableWindowError
from perfwatch.measure.hardware.gpu import NoCounterError
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.hardware.power import EnergyLog
from tests.fixtures.recordings import ReplayedCard, unsupported


def test_a_counter_that_fails_is_reported_when_the_watts_are_asked_for(monkeypatch):
    card = ReplayedCard(monkeypatch)
    log, start = EnergyLog(card.machine().cards_for(1)), time.monotonic()
    with pytest.raises(UnusableWindowError):
        log.watts(start, time.monotonic())
    card.answer(nvmlDeviceGetTotalEnergyConsumption=unsupported)
    log.poll()
    with pytest.raises(NoCounterError, match="Not Supported"):
        log.watts(start, time.monotonic())
    with pytest.raises(NoCounterError, match="no GPU"):
        EnergyLog(Machine(None).cards_for(1)).watts(start, time.monotonic())

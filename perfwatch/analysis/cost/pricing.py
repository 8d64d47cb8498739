"""From a price to dollars for time and energy. docs/cost.md has the formulas."""

from typing import NamedTuple

from perfwatch.model.price import Price, Rented

HOURS_A_YEAR = 8760
JOULES_A_KWH = 3.6e6


class Tariff(NamedTuple):
    """Dollars for one busy second of a whole testbed, and for one measured joule."""

    per_second: float
    per_joule: float

    def charge(self, seconds: float, joules: float) -> float:
        return self.per_second * seconds + self.per_joule * joules


def tariff_of(price: Price) -> Tariff:
    basis = price.basis
    if isinstance(basis, Rented):
        gpu_hour, kwh = basis.gpu_hour, 0.0
    else:
        gpu_hour = (basis.purchase / basis.lifetime + basis.overhead) / HOURS_A_YEAR
        kwh = basis.electricity * basis.pue
    # Idle hours are paid for, but draw none of the measured energy.
    return Tariff(gpu_hour * price.gpus / price.utilisation / 3600, kwh / JOULES_A_KWH)

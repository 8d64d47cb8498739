"""Money, prices and traffic in words."""

from perfwatch.model.price import Price, Rented
from perfwatch.model.traffic import Portion
from perfwatch.report import numbers


def money(dollars: float | None, signed: bool = False) -> str:
    if dollars is None:
        return "unavailable"
    rounded = round(dollars, 2)
    return f"{'−' if rounded < 0 else '+' * (signed and rounded > 0)}${abs(rounded):,.2f}"


def _as_given(dollars: float) -> str:
    return money(dollars) if round(dollars, 2) == dollars else f"${dollars:g}"


def terms(price: Price) -> str:
    basis = price.basis
    if isinstance(basis, Rented):
        paid = f"rented at {_as_given(basis.gpu_hour)} a GPU-hour"
    else:
        paid = (
            f"owned at {money(basis.purchase)} a GPU over {basis.lifetime:g} years, {money(basis.overhead)} "
            f"overhead a year, {_as_given(basis.electricity)} a kWh × PUE {basis.pue:g}"
        )
    return f"{paid}; {numbers.counted(price.gpus, 'GPU')}, {100 * price.utilisation:g}% utilised"


def volume(portion: Portion) -> str:
    return f"{portion.per_month:,.0f} {portion.counted.replace('_', ' ')}"

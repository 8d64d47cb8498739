"""Checks on what a benchmark returns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from perfwatch.bench.failures import CaseError

LARGEST_VALUE = 1e80


def as_number(value: Any, what: str) -> float:
    try:
        number = math.nan if isinstance(value, (str, bytes)) else float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        number = math.nan
    if not abs(number) <= LARGEST_VALUE:
        hint = "; declare several values with bench.case(metrics=...)" if isinstance(value, Mapping) else ""
        raise CaseError(f"{what} must be a finite number, not {value!r:.60}{hint}")
    return number


def declared_values(output: Any, names: Iterable[str], source: str = "the benchmark") -> dict[str, float]:
    values = {}
    for name in names:
        if not isinstance(output, Mapping) or name not in output:
            raise CaseError(f"{source} must return a dict that holds its metric {name!r}")
        values[name] = as_number(output[name], f"the metric {name!r}")
    return values


def check_against(output: Any, expected: Any, max_error: float, where: str = "output") -> None:
    """Numbers must agree in ‖output − expected‖ ÷ ‖expected‖; whole numbers and anything else, exactly."""
    if isinstance(expected, Mapping):
        for key, part in expected.items():
            if not isinstance(output, Mapping) or key not in output:
                raise CaseError(f"wrong {where}: it lacks {key!r}")
            check_against(output[key], part, max_error, f"{where}[{key!r}]")
    elif isinstance(expected, (list, tuple)):
        if not isinstance(output, (list, tuple)) or len(output) != len(expected):
            raise CaseError(f"wrong {where}: expected {len(expected)} items, got {output!r:.60}")
        for index, part in enumerate(expected):
            check_against(output[index], part, max_error, f"{where}[{index}]")
    elif hasattr(expected, "shape") and expected.shape:
        _check_array(output, expected, max_error, where)
    else:
        output, expected = (
            value.item() if _is_scalar_array(value) else value for value in (output, expected)
        )
        if isinstance(expected, float) and isinstance(output, (int, float)):
            agrees = output == expected or abs(output - expected) <= max_error * abs(expected)
        else:
            agrees = not hasattr(output, "shape") and output == expected
        if not agrees:
            raise CaseError(f"wrong {where}: {output!r:.60}, where the reference gives {expected!r:.60}")


def _is_scalar_array(value: Any) -> bool:
    return hasattr(value, "shape") and not value.shape


def _check_array(output: Any, expected: Any, max_error: float, where: str) -> None:
    shape = tuple(getattr(output, "shape", ()))
    if shape != tuple(expected.shape):
        raise CaseError(f"wrong {where}: its shape is {shape}, and the reference's {tuple(expected.shape)}")
    exact = "int" in str(expected.dtype) or "bool" in str(expected.dtype)
    if hasattr(output, "detach"):
        output = output.detach().double()
        expected = (
            expected.detach().to(output) if hasattr(expected, "detach") else output.new_tensor(expected)
        )
    else:
        output = output.astype("float64")
        expected = expected.detach().double().cpu().numpy() if hasattr(expected, "detach") else expected
    differs = output != expected  # leaves out infinities that agree, as in masked logits
    if exact and differs.any():
        raise CaseError(f"wrong {where}: {int(differs.sum())} elements differ from the reference")
    distance = float(((output[differs] - expected[differs]) ** 2).sum()) ** 0.5
    size = float(((expected[abs(expected) < math.inf] * 1.0) ** 2).sum()) ** 0.5
    if not distance <= max_error * size:
        error = distance / size if size else math.inf
        raise CaseError(
            f"wrong {where}: relative error {error:.3g} against the reference; {max_error:g} is allowed"
        )

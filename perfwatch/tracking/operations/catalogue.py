"""Every operation, in the order that the API's description lists them."""

from typing import Any

from perfwatch.tracking.operations import (
    agents,
    alerts,
    budgets,
    costs,
    durations,
    experiments,
    jobs,
    prices,
    projects,
    pulls,
    series,
    targets,
)
from perfwatch.tracking.operations.operation import Operation

_MODULES = (
    projects,
    series,
    alerts,
    budgets,
    targets,
    prices,
    costs,
    jobs,
    experiments,
    agents,
    durations,
    pulls,
)

OPERATIONS: list[Operation[..., Any]] = [
    value for module in _MODULES for value in vars(module).values() if isinstance(value, Operation)
]

"""Every operation, in the order that the API's description lists them."""

from typing import Any

from perfwatch.tracking.operations import projects
from perfwatch.tracking.operations.operation import Operation

_MODULES = (projects,)

OPERATIONS: list[Operation[..., Any]] = [
    value for module in _MODULES for value in vars(module).values() if isinstance(value, Operation)
]

"""What a benchmark's author adds to an asv suite. See docs/benchmarks.md.

This package also runs inside the measured project's interpreter, so it uses only the standard
library of Python 3.9, asv_runner, and torch where the suite has imported it.
"""

from perfwatch.bench.arguments import arguments
from perfwatch.bench.declaration import Metric
from perfwatch.bench.declare import case, command, end_to_end, kernel, server, serving
from perfwatch.bench.needs import Needs
from perfwatch.bench.servers.arrivals import Arrival, poisson_arrivals
from perfwatch.bench.servers.loads import Load
from perfwatch.bench.servers.responses import Response, Slo
from perfwatch.bench.servers.traces import read_trace

__all__ = [
    "Arrival",
    "Load",
    "Metric",
    "Needs",
    "Response",
    "Slo",
    "arguments",
    "case",
    "command",
    "end_to_end",
    "kernel",
    "poisson_arrivals",
    "read_trace",
    "server",
    "serving",
]

"""What a benchmark's author adds to an asv suite. See docs/benchmarks.md.

This package also runs inside the measured project's interpreter, so it uses only the standard
library of Python 3.9, asv_runner, and torch where the suite has imported it.
"""

from perfwatch.bench.declare import Metric, case, end_to_end, kernel
from perfwatch.bench.needs import Needs

__all__ = ["Metric", "Needs", "case", "end_to_end", "kernel"]

"""`perfwatch demo`, `init` and `doctor`."""

"""Benchmarks that are another tool's command, and the results that it writes."""

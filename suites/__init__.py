"""The first suite and the code that it measures, installed as perfwatch.suites."""

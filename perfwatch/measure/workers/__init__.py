"""Starts the processes that run measured code, and talks to them. `bench.workers` is their other end."""

"""Benchmarks of model servers. `bench.servers` starts them and sends the load."""

"""Runs cases under torch.profiler and Nsight."""

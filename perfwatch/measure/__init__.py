"""Checkouts, environments, the scheduling of trials, and the GPU's sensors."""

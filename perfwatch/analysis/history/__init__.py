"""What a series did from commit to commit: its steps, drifts, noise and broken budgets."""

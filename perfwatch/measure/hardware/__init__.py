"""The cards and the CPU: sensors, locks, and who else is using them."""

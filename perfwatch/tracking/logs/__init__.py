"""The log of the service and of an agent, on stderr. Modules write to it through Python's own loggers."""

"""Use cases: what the commands and the service do, apart from how they show it."""

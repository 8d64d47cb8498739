"""What can be asked of a project. Each operation is a route of the service, and runs locally too."""

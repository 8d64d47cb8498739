"""Views of stored verdicts. The terminal and the dashboard share their words and numbers."""

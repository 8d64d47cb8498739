"""The commands that measure revisions, and what they share."""

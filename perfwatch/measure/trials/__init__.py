"""Decides which trials to take, takes them, and keeps what they read."""

"""Prices and traffic, applied to history whenever someone asks."""

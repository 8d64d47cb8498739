"""Turns stored history into findings, alerts and notifications."""

"""Matches a crash log to its cause."""

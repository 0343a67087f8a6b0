"""Plays imports against a loader, and keeps the record that the rules read."""

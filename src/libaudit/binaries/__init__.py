"""Reads binaries into format-neutral records."""

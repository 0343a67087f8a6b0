"""Renders results. One module for each format; each takes a result and returns text."""

"""Follows an application from its script, notebook or main module."""

"""Runs the pipeline from a target to a report."""

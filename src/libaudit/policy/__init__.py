"""Decides which findings count: the configuration, its ignores and the baseline."""

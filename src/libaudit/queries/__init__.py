"""Answers questions about an audited environment."""

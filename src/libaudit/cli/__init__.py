"""Turns arguments into calls, and results into output and an exit status."""

from libaudit.cli.entry import main

__all__ = ["main"]

"""Holds `libaudit fix`, and every printed remedy, against real environments that fail."""

"""Keeps an audit's result for as long as nothing that it looked at has changed."""

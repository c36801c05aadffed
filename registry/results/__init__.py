"""Verdicts and their store."""

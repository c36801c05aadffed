"""Check a user's own models on releases."""

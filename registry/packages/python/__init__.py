"""Python's ecosystem: registry.toml, registry.lock and the Simple API."""

"""Build and cache environments; start and supervise workers."""

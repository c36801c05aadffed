"""Build a project's own environment around a release of its backend, and run a command there."""

"""A project's manifest and lock, and what a command is asked to check."""

MANIFESTS = ("registry.toml", "manifests/registry.toml")
"""Where a project may keep its manifest. The first that exists counts."""

SAMPLES_FOLDER = "registry-samples"
"""Where ``record`` saves inputs, and models that have no lasting file."""

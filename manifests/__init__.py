"""The bundled manifest, its lock, and data tables."""

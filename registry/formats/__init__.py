"""Read model files and arrays."""

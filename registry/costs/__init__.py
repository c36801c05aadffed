"""Compare a release's speed and memory with a baseline's."""

"""Find the release, the optimisers and the nodes behind a failure."""

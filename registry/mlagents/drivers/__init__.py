"""The worker halves of the ML-Agents suites and of a policy's episodes."""

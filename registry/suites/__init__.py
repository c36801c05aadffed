"""The conformance cases, one module per suite."""

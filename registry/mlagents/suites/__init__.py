"""The conformance cases for the ML-Agents runtime."""

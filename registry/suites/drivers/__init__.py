"""The worker half of the suites: standard library, numpy and the runtime, on Python 3.10."""

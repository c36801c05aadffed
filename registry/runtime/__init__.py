"""Run a policy on any backend.

This package also runs inside every backend's environment, so it needs only numpy and Python 3.10.
"""

from registry._public import exports

__all__, __getattr__, __dir__ = exports(__name__)

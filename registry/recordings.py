"""Read and write ML-Agents demonstrations and step messages, and batch them for training."""

from registry._public import exports

__all__, __getattr__, __dir__ = exports(__name__)

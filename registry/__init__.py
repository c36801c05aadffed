"""Find the releases of an inference backend that run your models correctly."""

from registry._public import exports

__version__ = "0.2.0"
__all__, __getattr__, __dir__ = exports(__name__)

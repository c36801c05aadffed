"""What a plugin can add. Hooks only register things; behaviour lives in what they return."""

from registry._public import exports

__all__, __getattr__, __dir__ = exports(__name__)

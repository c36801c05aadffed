"""Read, describe and rewrite ONNX models. The names exported here are for plugins' host halves."""

from registry._public import exports

__all__, __getattr__, __dir__ = exports(__name__)

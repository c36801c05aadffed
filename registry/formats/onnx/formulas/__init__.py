"""Operators in plain numpy, worked out from ONNX's text and not from any implementation."""

from registry.formats.onnx.formulas import general, recurrent, windows

FORMULAS = general.FORMULAS | recurrent.FORMULAS | windows.FORMULAS

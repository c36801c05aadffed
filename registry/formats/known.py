"""The formats that the host can read.

A new one is added to ``FORMATS``. A backend must list its suffix too, or it is read as ONNX.
"""

import os
from pathlib import Path

from registry.formats.model_format import Arrays, ModelFile, ModelFormat
from registry.formats.onnx.format import ONNX
from registry.formats.opaque import read_opaque
from registry.hooks.backends import BackendPlugin
from registry.project.model_check import format_suffix
from registry.worker.model import Model


def _read_ort(path: Path) -> ModelFile:
    from registry.formats.ort.file import OrtFile

    return OrtFile(path)


def _read_ir(path: Path) -> ModelFile:
    from registry.formats.ir.file import IrFile

    return IrFile(path)


FORMATS = (
    ONNX,
    ModelFormat(suffixes=(".ort",), read=_read_ort, stand_in_suffix=".onnx"),
    ModelFormat(suffixes=(".xml",), read=_read_ir, stand_in_suffix=".onnx"),
)


def format_of(path: str | os.PathLike[str]) -> ModelFormat:
    """Choose a format by the file's suffix. One that only a backend knows is opaque."""
    suffix = format_suffix(path)
    for model_format in FORMATS:
        if suffix in model_format.suffixes:
            return model_format
    return ModelFormat(suffixes=(suffix,), read=read_opaque)


def probe_for(plugin: BackendPlugin) -> tuple[Model, Arrays, Arrays] | None:
    """Return a one-node model that the backend should run, with its inputs and outputs."""
    for model_format in FORMATS:
        if model_format.probe and model_format.suffixes[0] in plugin.formats:
            return model_format.probe()
    return None

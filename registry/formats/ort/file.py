"""An ``.ort`` model that has been read."""

from pathlib import Path

from registry.formats.model_format import Derandomized, ModelSummary
from registry.formats.onnx.file import OnnxFile
from registry.formats.onnx.reading import describe_model
from registry.formats.onnx.translated import TranslatedFile
from registry.formats.ort.reading import read_ort
from registry.worker.model import TensorSpec


class OrtFile(TranslatedFile):
    def __init__(self, path: Path) -> None:
        proto = read_ort(path)
        super().__init__(describe_model(proto, path))
        self._onnx = OnnxFile(self.model, proto)

    def as_onnx(self) -> OnnxFile:
        return self._onnx

    def summary(self, path: Path) -> ModelSummary:
        return self._onnx.summary(path)

    def overridable(self) -> list[TensorSpec]:
        return self._onnx.overridable()

    def without_randomness(self, folder: Path) -> Derandomized | None:
        return self._onnx.without_randomness(folder)

"""What the formats that can be put into ONNX have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path

from registry.formats.model_format import Arrays, Generated, ModelFile, Sizes
from registry.formats.onnx.file import OnnxFile
from registry.formats.onnx.graphs import save_variant


class TranslatedFile(ModelFile, ABC):
    """A model whose inputs and expected outputs come from an ONNX model that computes the same."""

    is_described = True

    @abstractmethod
    def as_onnx(self) -> OnnxFile:
        """Return that model, unsaved. Its inputs and outputs are this one's."""

    def stand_in(self, folder: Path) -> ModelFile:
        proto = self.as_onnx().proto
        return OnnxFile(save_variant(proto, self.model, folder / "stand-in.onnx"), proto)

    def generate_inputs(
        self, *, count: int, seed: int, sizes: Sizes, accepts: Callable[[Arrays], bool]
    ) -> Iterator[Generated]:
        return self.as_onnx().generate_inputs(count=count, seed=seed, sizes=sizes, accepts=accepts)

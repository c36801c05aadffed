"""An IR model that has been read."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from registry.errors import InputError, UnsupportedError
from registry.formats.ir.cutting import can_feed, save_cut_copy
from registry.formats.ir.quantised import holds_codes, with_standard_quantizers
from registry.formats.ir.reading import Layer, Port, read_network
from registry.formats.ir.translation import Translation, translate
from registry.formats.model_format import Arrays, Generated, ModelFile, ModelSummary, Sizes
from registry.formats.onnx.file import OnnxFile
from registry.formats.onnx.graphs import save_variant
from registry.formats.onnx.side_files import side_file
from registry.formats.onnx.translated import TranslatedFile
from registry.worker.model import Model, TensorSpec

_ENDS = ("Parameter", "Const", "Result")
_BOUNDS = re.compile(r"\d{1,18}\.\.\d{0,18}|\.\.\d{1,18}")
_USUAL_BATCH, _USUAL_SIZE = 2, 32


class IrFile(TranslatedFile):
    # OpenVINO would read the ONNX copies with another front end, which has faults of its own.
    runs_stand_ins = False

    def __init__(self, path: Path) -> None:
        self._network = network = read_network(path)
        inputs: list[TensorSpec] = []
        outputs: list[TensorSpec] = []
        aliases: dict[str, str] = {}
        for kind, specs in (("Parameter", inputs), ("Result", outputs)):
            for layer in network.layers_of(kind):
                port = layer.outputs[0] if kind == "Parameter" else layer.inputs[0]
                specs.append(_spec(layer, port, inputs + outputs))
                aliases = dict.fromkeys(port.names, specs[-1].name) | aliases
        if not outputs:
            raise InputError("a damaged OpenVINO model: it has no outputs", file=path)
        end = max((offset + size for offset, size in network.weight_ranges), default=0)
        model = Model(
            path.absolute(),
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            operators=tuple(sorted(self._operators())),
            side_files=(side_file(path, f"{path.stem}.bin", end),) if end else (),
        )
        super().__init__(model)
        self.aliases = aliases
        self.is_quantized |= any(map(holds_codes, network.layers))
        if network.layers_of("ReadValue"):
            self.blind_spot = (
                "it keeps a state from one run to the next, and only runs from an empty state "
                "were tried"
            )

    def as_onnx(self) -> OnnxFile:
        """Return the model that inputs are generated for, whose quantisers are only approximate."""
        return OnnxFile(self.model, with_standard_quantizers(self._translation.proto))

    def generate_inputs(
        self, *, count: int, seed: int, sizes: Sizes, accepts: Callable[[Arrays], bool]
    ) -> Iterator[Generated]:
        """Give each dimension that has bounds one size within them, since ONNX has no bounds."""
        within = {}
        for spec in self.model.inputs:
            for axis, size in enumerate(spec.shape or ()):
                if isinstance(size, str):
                    low, high = size.rpartition(":")[2].split("..")
                    usual = max(_USUAL_SIZE if axis else _USUAL_BATCH, int(low or 0))
                    within[size] = min(usual, int(high or usual))
        sizes = {**within, **sizes}
        return super().generate_inputs(count=count, seed=seed, sizes=sizes, accepts=accepts)

    def stand_in(self, folder: Path) -> ModelFile:
        return self.translated(folder / "stand-in.onnx")

    def translated(self, path: Path) -> "_StandIn":
        """Save the translation, or raise ``UnsupportedError`` if it has a gap."""
        if self._translation.gaps:
            raise UnsupportedError(self._translation.gaps[0])
        return _StandIn(self, self._translation, path)

    @cached_property
    def _translation(self) -> Translation:
        return translate(self._network, self.model)

    def side_files_for(self, path: Path) -> dict[Path, Path]:
        return {path.with_suffix(".bin"): weights for weights in self.model.side_files}

    def summary(self, path: Path) -> ModelSummary:
        network, model = self._network, self.model
        constants = [layer.outputs[0] for layer in network.layers_of("Const")]
        return ModelSummary(
            path=str(path),
            producer="OpenVINO",
            producer_version=network.runtime,
            model_version=0,
            ir_version=network.version,
            opsets={"openvino": max(_opset_number(layer) for layer in network.layers)},
            inputs=model.inputs,
            outputs=model.outputs,
            operators=dict(sorted(self._operators().items())),
            parameters=sum(math.prod(size or 0 for size in port.shape) for port in constants),
            weight_bytes=sum(size for _, size in network.weight_ranges),
            side_files=tuple(weights.name for weights in model.side_files),
        )

    def _operators(self) -> Counter[str]:
        return Counter(layer.kind for layer in self._network.layers if layer.kind not in _ENDS)


class _StandIn(OnnxFile):
    """An IR's translation. To cut it, the IR itself is cut, and that copy is translated in turn."""

    def __init__(self, original: IrFile, translation: Translation, path: Path) -> None:
        super().__init__(save_variant(translation.proto, original.model, path), translation.proto)
        self._original, self._ports = original, translation.ports
        self._copies: dict[Path, Model] = {}
        """The cut IR models, by the path of their translation."""

    def can_cut_at(self, tensor: str) -> bool:
        port = self._ports.get(tensor)
        return self._original.is_quantized and port is not None and can_feed(port)

    def cut_at(
        self, tensors: Mapping[str, TensorSpec], branches: Mapping[str, bool], stem: Path
    ) -> Model:
        cuts = {self._ports[name]: spec for name, spec in tensors.items()}
        save_cut_copy(self._original.model, cuts, stem.with_suffix(".xml"))
        copy = IrFile(stem.with_suffix(".xml"))
        translated = copy.translated(stem.with_suffix(".onnx")).model
        self._copies[translated.path] = copy.model
        return translated

    def for_backends(self, copy: Model) -> Model:
        return self._copies[copy.path]


def _spec(layer: Layer, port: Port, earlier: Collection[TensorSpec]) -> TensorSpec:
    """Describe an input or output. Of a tensor's many names, take the one that a user would."""
    taken = {spec.name for spec in earlier}
    # Converters add the numbers that torch gave its values.
    names = sorted(port.names, key=lambda name: (name != layer.name, name.isdecimal(), name))
    choices = [*names, layer.name, f"{layer.name}_{len(earlier)}"]
    name = next(choice for choice in choices if choice and choice not in taken)
    declared = layer.attributes.get("shape", "").replace(" ", "").split(",")
    if declared == ["..."]:
        return TensorSpec(name, port.dtype, None)
    shape: list[int | str | None] = list(port.shape)
    for axis, text in enumerate(declared[: len(shape)]):
        if _BOUNDS.fullmatch(text):
            shape[axis] = f"{name}[{axis}]:{text}"
    return TensorSpec(name, port.dtype, tuple(shape))


def _opset_number(layer: Layer) -> int:
    number = layer.opset.removeprefix("opset")
    return int(number[:9]) if number.isdecimal() else 0

"""The seam for model formats: how to read one, and what can be done with a file once it is read."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from registry.errors import InputError
from registry.hooks.backends import ModelFacts
from registry.support.findings import Finding
from registry.worker.model import Model, TensorSpec

if TYPE_CHECKING:
    from numpy.typing import NDArray

Arrays = dict[str, "NDArray[Any]"]
Sizes = Mapping[str, int | Sequence[int]]
"""A size for a named dimension, or a whole shape for an input."""
FED = "/fed"
_QUANTIZERS = re.compile(r"Quantize|QLinear|QGemm|QAttention|NBits")


@dataclass(frozen=True, kw_only=True)
class ModelFormat:
    """A kind of model file. Creating one must not import the library that reads it."""

    suffixes: tuple[str, ...]
    read: Callable[[Path], "ModelFile"]
    """Reads a file, or raises ``InputError``."""
    probe: Callable[[], tuple[Model, Arrays, Arrays]] | None = None
    """Returns a one-node model with its inputs and outputs. Any working install runs it."""
    stand_in_suffix: str = ""
    """The format of its files' ``stand_in``, whose oracles then serve for this one too."""


class ModelFile:
    """A model that has been read. A format overrides what it can do; the rest is left out.

    A method that takes a ``folder`` saves a changed copy of the model there.
    """

    is_described = False
    """Whether ``model`` lists the inputs and outputs."""
    drivers: str | None = None
    """The module whose ``measure`` and ``live_feeders`` study a sample in an oracle's worker.

    ``formats/onnx/measuring.py`` shows what each takes and returns.
    """
    runs_stand_ins = True
    """Whether a backend treats a changed copy of the ``stand_in`` as it does this file."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.aliases: dict[str, str] = {}
        """Other names for its inputs and outputs."""
        self.blind_spot = ""
        """Why a release that gets every sample right has still not been checked."""
        self.is_quantized = any(map(_QUANTIZERS.search, model.operators))
        """Whether it is known to round values to codes, so that fixed limits cannot judge it."""

    def facts(self) -> ModelFacts | None:
        """Return what a static backend needs to judge the model."""
        return None

    def summary(self, path: Path) -> "ModelSummary":
        """Describe the model for ``inspect``, which calls it ``path``."""
        suffix = path.suffix.lower()
        raise InputError(f"{suffix} files can run code, so only a worker opens them", file=path)

    def stand_in(self, folder: Path) -> "ModelFile":
        """Save a model that computes the same, for an oracle that cannot load this format.

        Raise ``UnsupportedError`` if this file has none.
        """
        raise NotImplementedError

    def side_files_for(self, path: Path) -> dict[Path, Path]:
        """Say where a copy of the model at ``path`` looks for each side file, and which that is."""
        folder = self.model.path.parent
        return {path.parent / side.relative_to(folder): side for side in self.model.side_files}

    def findings(self, name: str) -> list[Finding]:
        """Return the faults that show without running it. ``name`` is what they call the file."""
        return []

    def contradiction(self) -> str | None:
        """Say what makes the model invalid, if anything. Ask only when nothing can load it."""
        return None

    def overridable(self) -> list[TensorSpec]:
        """List the inputs that have a stored value, and so need not be given."""
        return []

    def generate_inputs(
        self, *, count: int, seed: int, sizes: Sizes, accepts: Callable[[Arrays], bool]
    ) -> Iterator["Generated"]:
        """Make up ``count`` ordinary samples, and then the few unusual ones that apply.

        ``accepts`` runs the model, and says whether its outputs are defined for those inputs. Only
        accepted samples are yielded. If there are none, the best guesses are, so that the caller
        can report why they fail.
        """
        suffix = self.model.path.suffix.lower()
        raise InputError(
            f"inputs cannot be generated for {suffix} files; give --inputs", file=self.model.path
        )

    def without_randomness(self, folder: Path) -> "Derandomized | None":
        """Turn the model's random operators into inputs. Return None if it has none."""
        return None

    def exposing(self, tensors: Sequence[TensorSpec], stem: Path) -> Model:
        """Save a copy with those tensors as outputs too. A format with ``drivers`` needs it."""
        raise NotImplementedError

    def cut_at(
        self, tensors: Mapping[str, TensorSpec], branches: Mapping[str, bool], stem: Path
    ) -> Model:
        """Save a copy that outputs those tensors, and takes each anew as input ``name + FED``."""
        raise NotImplementedError

    def can_cut_at(self, tensor: str) -> bool:
        """Return True if ``cut_at`` can take that tensor."""
        return True

    def for_backends(self, copy: Model) -> Model:
        """Return the model that backends run in place of a copy that ``cut_at`` has saved."""
        return copy

    def as_piece(self, inputs: Arrays) -> "Piece | None":
        """Return the whole model as a piece that can be made smaller, if the format allows."""
        return None

    def header_only(self, folder: Path) -> Model | None:
        """Keep the model's format version and operator sets, and replace its nodes by a no-op."""
        return None


@dataclass(frozen=True)
class ModelSummary:
    path: str
    producer: str
    producer_version: str
    model_version: int
    ir_version: int
    opsets: dict[str, int]
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    operators: dict[str, int]
    """How many nodes there are of each."""
    parameters: int
    weight_bytes: int
    side_files: tuple[str, ...]


@dataclass(frozen=True)
class Generated:
    """The inputs of one generated sample."""

    inputs: Arrays
    unusual: str = ""
    """Empty for an ordinary sample, or else a noun phrase such as "an empty batch"."""


@dataclass(frozen=True)
class Derandomized:
    """A model whose random draws have become inputs."""

    file: ModelFile
    operators: tuple[str, ...]
    outputs: tuple[str, ...]
    """The outputs that depend on randomness."""
    draw: Callable[[int, int], Arrays]
    """Returns values for the new inputs, given a seed and a sample's number."""


class Piece(Protocol):
    """Some of a model's nodes, with the values that feed them."""

    @property
    def inputs(self) -> Arrays:
        """Return what the piece is fed."""

    @property
    def outputs(self) -> tuple[str, ...]:
        """Return the names of its outputs."""

    def __len__(self) -> int:
        """Count its nodes."""

    def describe(self) -> list[tuple[str, str, str]]:
        """Return each node's name, its operator and a line that shows it."""

    def trimmed(self) -> Self:
        """Drop the nodes that no output needs, and those whose outputs are not tensors."""

    def without(self, stretch: slice) -> Self:
        """Remove a stretch of nodes, and whatever only they needed."""

    def missing(self) -> list[str]:
        """Name the tensors whose values it still has to be given."""

    def computing(self, tensors: Iterable[str]) -> Self:
        """Keep just what those tensors depend on, with them as the outputs."""

    def given(self, values: Arrays) -> Self:
        """Supply missing values."""

    def save(self, stem: Path, results: Arrays | None = None) -> Model:
        """Write it to ``stem`` plus its suffix. ``results`` gives the outputs their types."""

    def standalone(self, model: Model) -> bytes | None:
        """Return the saved piece as one file with its weights inside, if they fit."""

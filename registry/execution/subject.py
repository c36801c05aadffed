"""A model or a suite's case, ready to run. It is plain data, and needs neither numpy nor onnx."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from registry.errors import UnavailableError
from registry.worker.model import Model
from registry.worker.references import module_of

Relocate = Callable[[Path, Path], Path]
"""Gives a file's new path, from its old one and the folder that it must stay relative to."""


@dataclass(frozen=True)
class RunSamples:
    """A step that loads a model and runs it on each sample."""

    model: Model
    samples: tuple[Path, ...]
    unusual: tuple[Path, ...] = ()
    """Samples that a backend may refuse, but must not get wrong."""
    role: Literal["unchanged", "derandomized", "inner"] = "unchanged"
    """Whether it is the user's model, a copy without randomness, or one that shows inner values."""
    repeats: bool = False
    """Whether the samples are run again and again, to catch a fault that comes and goes."""
    keeps_outputs: bool = False
    """Whether its outputs are kept, to be compared with other releases'."""
    expects_every_output: bool = False
    """Whether an output that the samples do not expect leaves the model unchecked."""

    def relocated(self, move: Relocate) -> Self:
        samples = tuple(_moved(path, move) for path in self.samples)
        unusual = tuple(_moved(path, move) for path in self.unusual)
        return replace(self, model=_relocated(self.model, move), samples=samples, unusual=unusual)


@dataclass(frozen=True)
class CallDriver:
    """A step that calls ``driver(backend, **models, **arguments)`` in the worker."""

    driver: str
    """``"module:function"``."""
    models: Mapping[str, Model]
    arguments: bytes
    """Encoded by ``worker.wire``, like ``expected``."""
    expected: bytes | None = None
    files: tuple[Path, ...] = ()
    """If there are any, the driver gets them as ``files``."""
    comparison: str | None = None
    """A host's ``"module:function"`` that takes the driver's value, ``expected`` and a precision.

    A suite's case has none. Its ``expected`` holds ``values``, ``rtol`` and ``atol``.
    """

    def relocated(self, move: Relocate) -> Self:
        models = {name: _relocated(model, move) for name, model in self.models.items()}
        files = tuple(_moved(path, move) for path in self.files)
        return replace(self, models=models, files=files)


Step = RunSamples | CallDriver


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject:
    name: str
    kind: Literal["case", "model"]
    steps: tuple[Step, ...]
    """A release passes if it passes each of these."""
    oracle: str
    operators: tuple[str, ...]
    content: str
    """A digest of what is checked, which is the same on every machine."""
    local_content: str | None = ""
    """A digest of whatever else decides its verdicts here. None keeps them out of the cache."""
    options: Mapping[str, object] = field(default_factory=dict)
    """Backend options for this subject alone, over the release's. ``content`` covers them."""
    command: tuple[str, ...] = ()
    """The arguments that check just this subject, up to the target."""
    sources: Mapping[Path, object] = field(default_factory=dict)
    """The user's files that it was made from, each with its ``stamp`` from before it was read."""

    def relocated(self, move: Relocate) -> Self:
        return replace(self, steps=tuple(step.relocated(move) for step in self.steps))

    @property
    def files(self) -> list[Path]:
        """List every file that running it reads."""
        found: dict[Path, Path] = {}
        self.relocated(lambda path, _: found.setdefault(path, path))
        return list(found)

    @property
    def drivers(self) -> list[str]:
        """Name the modules of the drivers that it calls."""
        return [module_of(step.driver) for step in self.steps if isinstance(step, CallDriver)]


def stamp(path: Path) -> object:
    """Return a value that changes when the file is saved again."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def require_unchanged(sources: Mapping[Path, object]) -> None:
    """Refuse to go on if a file has changed, since a verdict would be filed under the old one."""
    for path, before in sources.items():
        if stamp(path) != before:
            message = "it changed while it was being checked"
            raise UnavailableError(message, file=path, hint="Run the command again.")


def _moved(path: Path, move: Relocate) -> Path:
    return move(path, Path(path).parent)  # On its way to another machine, a path is text.


def _relocated(model: Model, move: Relocate) -> Model:
    folder = Path(model.path).parent
    side_files = tuple(move(path, folder) for path in model.side_files)
    return replace(model, path=move(model.path, folder), side_files=side_files)

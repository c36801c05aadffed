"""Use a backend in this process, for programs that run models rather than check them."""

import os
from dataclasses import replace
from pathlib import Path

from registry.errors import UnavailableError, describe
from registry.formats.onnx.reading import describe_model, read_proto
from registry.hooks.loading import installed
from registry.mlagents.review import declared_contract
from registry.worker.adapters import create_backend
from registry.worker.backend import Backend
from registry.worker.model import Model


def load_backend(name: str, **options: object) -> Backend:
    """Import the release of a backend that is installed here, with its telemetry off."""
    plugin = installed().backend(name)
    settings = plugin.keywords(plugin.configure(options))
    os.environ.update(plugin.environment)
    try:
        return create_backend(plugin.adapter, settings)
    except ImportError as error:
        raise UnavailableError(
            f"the {plugin.name} backend cannot be imported: {describe(error)}",
            hint=f"Install {plugin.distribution}.",
        ) from error


def load_model(path: str | os.PathLike[str], backend: str) -> Model:
    """Read an ONNX file, and prepare it for the named backend."""
    file = Path(path)
    proto = read_proto(file)
    model = describe_model(proto, file)
    if contract := declared_contract(proto, model):
        model = replace(model, old_layout=tuple(contract.old_layout))
    prepare = installed().backend(backend).prepare
    return replace(model, prepared=prepare(file)) if prepare else model

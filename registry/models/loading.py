"""Use a backend in this process, for programs that run models rather than check them."""

import os
from dataclasses import replace
from pathlib import Path

from registry.errors import UnavailableError, describe
from registry.hooks.loading import installed
from registry.models.reading import describe_model, read_proto
from registry.runtime.adapters import create_backend
from registry.runtime.backend import Backend
from registry.runtime.model import Model


def load_backend(name: str, **options: object) -> Backend:
    """Import the release of a backend that is installed here, with its telemetry off."""
    plugin = installed().backend(name)
    settings = plugin.configure(options)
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
    model = describe_model(read_proto(file), file)
    prepare = installed().backend(backend).prepare
    return replace(model, prepared=prepare(file)) if prepare else model

"""Real workers on real releases."""

from contextlib import contextmanager
from pathlib import Path

from registry.checks.matrix import Matrix
from registry.checks.settings import Settings
from registry.models.reading import describe_model, read_proto
from registry.packages.python.project import bundled_lock


def locked_versions(backend):
    return [release.version for release in bundled_lock().releases_of(backend)]


@contextmanager
def worker_for(target, **settings):
    """Yields ``call(function, **arguments)``; a path given as ``model`` arrives as a Model."""
    with Matrix(Settings(**settings)) as matrix:
        (candidate,) = matrix.candidates([target])
        with matrix.bench(candidate) as bench:

            def call(function, **arguments):
                if isinstance(path := arguments.get("model"), Path):
                    arguments["model"] = describe_model(read_proto(path), path)
                return bench.call(function, arguments)

            yield call

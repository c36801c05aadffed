"""Real workers on real releases."""

from contextlib import contextmanager

from registry import load_model
from registry.execution.run import open_executor
from registry.execution.subject import CallDriver
from registry.project.project import bundled_lock, find_project
from registry.project.settings import Settings
from registry.worker import wire


def locked_versions(backend):
    return [release.version for release in bundled_lock().releases_of(backend)]


@contextmanager
def open_worker(target, **settings):
    with open_executor(find_project("."), Settings(**settings)) as executor:
        (release,) = executor.releases([target])
        with executor.local_worker(release) as worker:
            yield worker


@contextmanager
def worker_for(target, **settings):
    """Yields ``call(driver, model=path, **arguments)``."""
    with open_worker(target, **settings) as worker:

        def call(driver, model, **arguments):
            models = {"model": load_model(model, "onnx")}
            return worker.call(CallDriver(driver, models, wire.dumps(arguments)))

        yield call
